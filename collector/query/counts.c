#include "collector/query/counts.h"

#include <string.h>

#include "base/text.h"
#include "metrics/events.h"

#define COUNTER 1 /* its quantity in its own column */
#define FULL_COVERAGE 0.999
#define NEVER_WATCHED "its counter never had a turn while there were samples"

struct watch {
	struct total totals[MOMENTS_MAX_QUANTITIES];
	struct population of; /* on the hosts that sample the counter */
};

static struct watch watch_of(const struct row_sums *sums, const struct column *counter)
{
	struct watch w = { 0 };

	for (guint i = 0; sums->parts && i < sums->parts->len; i++) {
		const struct part *part = ARRAY_AT(sums->parts, struct part, i);

		if (serving_of(counter, part)->formula && !serving_of(counter, part)->unsampled) {
			part_add_totals(part, counter, w.totals);
			w.of.cpu_ns += part->of.cpu_ns;
			w.of.samples += part->of.samples;
		}
	}
	return w;
}

/* The share of the time that was watched is itself known only from samples. */
static struct estimate scale_up(struct estimate e, const struct watch *all)
{
	const struct total *time = &all->totals[MOMENTS_TIME];

	if (time->sum == 0)
		return e;

	double error = ESTIMATE_Z * e.value *
		       sqrt(fmax(0, 1 / (double)time->samples - 1 / all->of.samples));

	e.low = fmax(0, e.value - hypot(e.value - e.low, error));
	e.high = e.value + hypot(e.high - e.value, error);
	return estimate_times(e, all->of.cpu_ns / time->sum);
}

struct count count_of(const struct row_sums *row, const struct row_sums *selected,
		      const struct column *counter)
{
	struct watch own = watch_of(row, counter), all = watch_of(selected, counter);
	const struct total *events = &own.totals[COUNTER];

	if (all.totals[MOMENTS_TIME].sum == 0 && all.totals[COUNTER].samples == 0)
		return (struct count){ { ESTIMATE_TOO_FEW } };

	/* A row may have events and no time, so the scale is the selection's. */
	return (struct count){ scale_up(estimate_total(events), &all), events->samples,
			       row->tally.samples ? own.of.cpu_ns / row->tally.cpu_ns : 1 };
}

json_t *count_json(struct count c)
{
	return json_pack("{sf sf sf sI so*}", "value", c.estimate.value, "low", c.estimate.low,
			 "high", c.estimate.high, "samples", (json_int_t)c.samples, "coverage",
			 c.coverage < FULL_COVERAGE ? json_real(c.coverage) : NULL);
}

static const char *why_no_count(const struct row_sums *whole, const struct column *counter)
{
	const char *reason = NULL;

	ARRAY_EACH(const struct part, part, whole->parts) {
		const struct serving *s = serving_of(counter, part);

		if (s->formula && !s->unsampled)
			return NEVER_WATCHED;
		reason = s->formula ? s->unsampled : reason ? reason : s->reason;
	}
	return reason;
}

static json_t *precisions_json(const struct row_sums *whole, const struct column *counter)
{
	json_auto_t *seen = json_object();
	json_t *list = json_array();

	ARRAY_EACH(const struct part, part, whole->parts) {
		const char *precision = serving_of(counter, part)->precision;

		if (precision && !json_object_get(seen, precision)) {
			json_object_set_new(seen, precision, json_true());
			json_array_append_new(list, json_string(precision));
		}
	}
	return list;
}

json_t *counts_json(const struct row_sums *whole, const struct row_sums *selected,
		    const GArray *counters)
{
	json_t *all = json_object();

	for (guint i = 0; whole->parts && i < counters->len; i++) {
		const struct column *counter = ARRAY_AT(counters, struct column, i);
		struct count c = count_of(whole, selected, counter);

		if (c.estimate.status != ESTIMATE_OK) {
			json_object_set_new(all, counter->name,
					    json_pack("{sn ss}", "value", "reason",
						      why_no_count(selected, counter)));
			continue;
		}

		json_t *json = count_json(c);
		json_object_set_new(json, "precision", precisions_json(whole, counter));
		json_object_set_new(all, counter->name, json);
	}
	return all;
}

int counts_find(const struct row_sums *whole, struct menu *menu, const char *name,
		const struct column **out, struct error *err)
{
	const struct generic_event *generic = generic_event_find(name);
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	name = generic ? generic->name : name;
	ARRAY_EACH(const struct column, counter, menu_counters(menu)) {
		g_ptr_array_add(names, counter->name);
		if (g_ascii_strcasecmp(counter->name, name) != 0)
			continue;
		*out = counter;
		if (!whole->parts || count_of(whole, whole, counter).estimate.status == ESTIMATE_OK)
			return 0;
		return error_set(err, -EINVAL, "%s has no event samples: %s", name,
				 why_no_count(whole, counter));
	}
	if (!whole->parts)
		return 0;
	if (menu_why_missing(menu, name))
		return error_set(err, -EINVAL, "%s was not counted: %s", name,
				 menu_why_missing(menu, name));
	g_ptr_array_add(names, NULL);

	g_autofree char *hint = text_suggest(name, (const char **)names->pdata);
	return error_set(err, -EINVAL, "no event '%s' was counted; %s", name, hint);
}
