#include "cli/stat/line.h"

#include "base/fields.h"

#define NEVER_RAN "it never got a counter; other tools hold them, or ask for fewer events"

static bool is_on_one_kind(const struct slate *s, const struct slate_event *e)
{
	for (guint t = 0; t < s->catalog->types->len; t++)
		if (!slate_event_on(e, t))
			return true;
	return false;
}

/* A counter that had to take turns is scaled up, as perf does. NAN if it never had one. */
static double value_of(const struct slate *s, const struct slate_event *e, struct perf_count c)
{
	if (e->reason)
		return NAN;
	if (is_on_one_kind(s, e))
		return (double)c.value;
	return perf_count_running(c) > 0 ? (double)c.value / perf_count_running(c) : NAN;
}

static json_t *count_json(const struct slate *s, const struct slate_event *e, struct perf_count c)
{
	double value = value_of(s, e, c);

	if (isnan(value))
		return json_null();
	return json_integer(value == (double)c.value ? (json_int_t)c.value : llround(value));
}

static const char *shortfall_of(const struct stat_reading *r, guint event)
{
	return r->shortfall ? r->shortfall : slate_at(r->slate, event)->shortfall;
}

static json_t *event_json(const struct stat_reading *r, guint i)
{
	const struct slate_event *e = slate_at(r->slate, i);
	json_t *value = count_json(r->slate, e, r->counts[i]);
	const char *reason = e->reason ? e->reason : json_is_null(value) ? NEVER_RAN : NULL;

	return json_pack("{so sf so* ss* so* ss*}", "value", value, "running",
			 e->reason ? 0 : perf_count_running(r->counts[i]), "total",
			 r->totals ? count_json(r->slate, e, r->totals[i]) : NULL, "unit",
			 g_str_has_prefix(e->name, "cpu-clock") ? "ns" : NULL, "reason",
			 reason ? json_any_text(reason) : NULL, "short",
			 reason ? NULL : shortfall_of(r, i));
}

/* Fills in the figure's value, and returns a new reason if it has none. */
static char *evaluate(const struct stat_reading *r, const struct formula *f, json_t *figure)
{
	g_autofree double *values = g_new(double, f->names->len + 1);
	double running = 1;

	for (guint n = 0; n < f->names->len; n++) {
		bool is_time = strcmp(f->names->pdata[n], FORMULA_DURATION) == 0;
		guint i = is_time ? SLATE_CLOCK : (guint)slate_find(r->slate, f->names->pdata[n]);
		const struct slate_event *e = slate_at(r->slate, i);

		values[n] = value_of(r->slate, e, r->counts[i]) / (is_time ? 1e9 : 1);
		if (isnan(values[n]))
			return g_strdup_printf("%s: %s", e->name,
					       e->reason ? e->reason : NEVER_RAN);
		running = fmin(running, perf_count_running(r->counts[i]));
		if (shortfall_of(r, i))
			json_object_set_new(figure, "short", json_string(shortfall_of(r, i)));
	}

	struct outcome result = formula_evaluate(f, values);

	if (result.fault)
		return g_strdup(result.fault == FAULT_DIVISION
					? "division by zero"
					: "its formula gives no finite number");
	json_object_update_new(figure,
			       json_pack("{sf sf}", "value", result.value, "running", running));
	return NULL;
}

static json_t *metric_json(const struct stat_reading *r, const struct binding *b)
{
	const char *unit = b->metric->unit;
	json_t *figure = json_pack("{sn ss*}", "value", "unit", unit && *unit ? unit : NULL);
	json_auto_t *notes = json_array();
	g_autofree char *reason = g_strdup(b->reason);
	g_autoptr(Formula) bound = NULL;
	g_autoptr(Formula) filled = NULL;
	struct error unused;

	if (b->text && formula_parse(b->text, &bound, &unused) == 0)
		filled = latency_fill(bound, &r->latencies, notes, &reason);
	if (filled)
		reason = evaluate(r, filled, figure);
	if (reason)
		json_object_set_new(figure, "reason", json_any_text(reason));
	if (json_array_size(notes))
		json_object_set(figure, "latencies", notes);
	return figure;
}

void stat_line_fill(const struct stat_reading *r, json_t *line)
{
	json_t *events = json_object(), *metrics = json_object();

	for (guint i = 0; i < r->slate->events->len; i++)
		for (guint s = 0; s < slate_at(r->slate, i)->shown->len; s++)
			json_object_set_new(events, slate_at(r->slate, i)->shown->pdata[s],
					    event_json(r, i));
	for (guint i = 0; i < r->slate->bindings->len; i++) {
		const struct binding *b = r->slate->bindings->pdata[i];

		json_object_set_new(metrics, b->metric->name, metric_json(r, b));
	}
	json_object_update_new(line, json_pack("{sf so so}", "cpu_seconds",
					       (double)r->counts[SLATE_CLOCK].value / 1e9, "events",
					       events, "metrics", metrics));
}
