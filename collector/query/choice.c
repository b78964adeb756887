#include "collector/query/choice.h"

#include "collector/query/answers.h"

static double width(const struct figure *f)
{
	return f->estimate.high - f->estimate.low;
}

static enum estimator better(const struct figure *windows, const struct figure *events,
			     struct cut cut, bool disagree)
{
	if (!events->known)
		return BY_WINDOWS;
	/* A leaf's windows are its function's, with the kernel's work for that. */
	if (!windows->known || windows->blurred || cut.grain == GRAIN_LEAF)
		return BY_EVENTS;
	/* Hosts without event samples must not drop out of the figure. */
	if (events->coverage < windows->coverage)
		return BY_WINDOWS;
	/* Windows can miss bursts and the starts of calls. Exact events have nothing to err by. */
	if (disagree && events->exact)
		return BY_EVENTS;
	/* Skid blurs functions, but hardly whole modules or processes. */
	return cut.grain != GRAIN_FUNCTION && width(events) < width(windows) ? BY_EVENTS
									     : BY_WINDOWS;
}

struct choice choice_make(const struct row_sums *sums, const struct column *metric, struct cut cut,
			  enum estimator forced)
{
	struct figure both[] = { figure_of(sums, metric, cut, BY_WINDOWS),
				 figure_of(sums, metric, cut, BY_EVENTS) };
	const struct figure *w = &both[BY_WINDOWS], *e = &both[BY_EVENTS];
	bool checked = w->known && !w->blurred && e->known && cut.grain != GRAIN_LEAF &&
		       e->coverage >= w->coverage &&
		       (w->estimate.low > 0 || e->estimate.low > 0 || w->estimate.high < 0 ||
			e->estimate.high < 0);
	bool disagree = checked &&
			(w->estimate.high < e->estimate.low || e->estimate.high < w->estimate.low);
	enum estimator shown = forced == ESTIMATORS ? better(w, e, cut, disagree) : forced;

	return (struct choice){ both[shown], both[!shown], checked, disagree };
}

/* NULL unless there are several. */
static json_t *mixed_core_types(const struct figure *f, const struct row_sums *sums,
				const struct column *metric)
{
	json_auto_t *seen = json_object();

	ARRAY_EACH(const struct part, part, sums->parts) {
		if (serving_of(metric, part)->core_type && figure_uses(f, metric, part))
			json_object_set_new(seen, serving_of(metric, part)->core_type, json_true());
	}
	if (json_object_size(seen) < 2)
		return NULL;

	g_autofree const char **names = sorted_keys(seen);
	json_t *list = json_array();

	for (const char **name = names; *name; name++)
		json_array_append_new(list, json_string(*name));
	return list;
}

static json_t *value_json(const struct figure *f)
{
	return json_pack("{sf sf sf ss}", "value", f->estimate.value, "low", f->estimate.low,
			 "high", f->estimate.high, "estimator", estimator_names[f->estimator]);
}

json_t *choice_json(const struct row_sums *sums, const struct column *metric, struct cut cut,
		    enum estimator forced)
{
	struct choice c = choice_make(sums, metric, cut, forced);
	bool is_last_resort = forced == ESTIMATORS && (!c.shown.known || c.shown.blurred);
	g_autofree char *no_events =
		is_last_resort ? figure_why_null(&c.other, sums, metric, cut) : NULL;

	if (!c.shown.known) {
		g_autofree char *reason = figure_why_null(&c.shown, sums, metric, cut);

		return json_pack("{sn ss ss*}", "value", "reason", reason, "no_events",
				 g_strcmp0(reason, no_events) ? no_events : NULL);
	}

	json_t *json = value_json(&c.shown);

	json_object_update_new(json, json_pack("{sb ss* so*}", "blurred", c.shown.blurred,
					       "no_events", no_events, "core_types",
					       mixed_core_types(&c.shown, sums, metric)));
	if (c.shown.coverage < 1)
		json_object_set_new(json, "coverage", json_real(c.shown.coverage));
	if (c.shown.formulas > 1)
		json_object_set_new(json, "formulas", json_integer(c.shown.formulas));
	if (c.checked) {
		json_t *check = value_json(&c.other);

		json_object_set_new(check, "agrees", json_boolean(!c.disagree));
		json_object_set_new(json, "cross_check", check);
	}
	return json;
}
