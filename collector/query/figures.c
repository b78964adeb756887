#include "collector/query/figures.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "metrics/blur.h"

enum {
	TIME,
	NUMERATOR,
	DENOMINATOR,
	QUANTITIES
};

struct part {
	json_t *counters;
	struct moments *moments;
	double cpu_ns;
};

static struct part *find_part(struct row_sums *sums, const struct cell *cell)
{
	if (!sums->parts)
		sums->parts = ARRAY_OF(struct part);
	ARRAY_EACH(struct part, part, sums->parts) {
		if (json_equal(part->counters, cell->counters))
			return part;
	}

	struct part part = { json_incref(cell->counters), moments_new(cell->moments->quantities),
			     0 };
	g_array_append_val(sums->parts, part);
	return ARRAY_AT(sums->parts, struct part, sums->parts->len - 1);
}

void row_sums_add(struct row_sums *sums, const struct cell *cell)
{
	size_t same[MOMENTS_MAX_QUANTITIES];

	tally_merge(&sums->tally, &cell->tally);
	if (!cell->moments)
		return;

	struct part *part = find_part(sums, cell);
	for (size_t q = 0; q < G_N_ELEMENTS(same); q++)
		same[q] = q;
	moments_merge(part->moments, cell->moments, same);
	part->cpu_ns += cell->tally.cpu_ns;
}

void row_sums_clear(struct row_sums *sums)
{
	if (!sums->parts)
		return;
	ARRAY_EACH(struct part, part, sums->parts) {
		json_decref(part->counters);
		g_free(part->moments);
	}
	g_array_unref(g_steal_pointer(&sums->parts));
}

/* Finds an event's quantity in a set's moments. NULL stands for time. */
static bool find_quantity(const json_t *set, const char *event, size_t *quantity)
{
	const json_t *name;
	size_t i;

	*quantity = MOMENTS_TIME;
	json_array_foreach(json_object_get(set, "counters"), i, name) {
		if (g_strcmp0(json_string_value(name), event) == 0)
			*quantity = i + 1;
	}
	return !event || *quantity != MOMENTS_TIME;
}

static const char *why_missing(const json_t *set, const char *event)
{
	return event ? json_string_value(json_object_get(json_object_get(set, "missing"), event))
		     : NULL;
}

static bool was_wanted(const json_t *set, const char *event)
{
	size_t quantity;

	return find_quantity(set, event, &quantity) || why_missing(set, event);
}

static bool is_wanted_by_any(const GPtrArray *sets, const struct metric *m)
{
	for (guint i = 0; i < sets->len; i++)
		if (was_wanted(sets->pdata[i], m->numerator) &&
		    was_wanted(sets->pdata[i], m->denominator))
			return true;
	return false;
}

static bool is_shown(const GArray *metrics, const GPtrArray *sets, const char *event)
{
	ARRAY_EACH(const struct metric, m, metrics) {
		if ((strcmp(m->numerator, event) == 0 || g_strcmp0(m->denominator, event) == 0) &&
		    is_wanted_by_any(sets, m))
			return true;
	}
	return false;
}

static void clear_metric(void *metric)
{
	g_free((char *)((struct metric *)metric)->name);
}

GArray *metrics_to_show(const GPtrArray *sets)
{
	GArray *metrics = ARRAY_OF(struct metric);
	const json_t *event;
	size_t c;

	g_array_set_clear_func(metrics, clear_metric);
	for (const struct metric *m = builtin_metrics; m->name; m++) {
		if (m->standard || is_wanted_by_any(sets, m)) {
			struct metric copy = *m;

			copy.name = g_strdup(m->name);
			g_array_append_val(metrics, copy);
		}
	}
	for (guint i = 0; i < sets->len; i++) {
		json_array_foreach(json_object_get(sets->pdata[i], "counters"), c, event) {
			if (!is_shown(metrics, sets, json_string_value(event))) {
				struct metric rate = metric_rate_of(json_string_value(event));

				g_array_append_val(metrics, rate);
			}
		}
	}
	return metrics;
}

static double switched_share(const struct tally *t)
{
	return (double)t->verdicts[VERDICT_SWITCHED] / (double)t->samples;
}

struct figure {
	bool known;
	struct estimate estimate;
	double counted_ns; /* the CPU time during which both counters were read */
};

static struct figure work_out(const struct row_sums *sums, const struct metric *metric)
{
	g_autofree struct moments *m = moments_new(QUANTITIES);
	struct figure f = { 0 };

	ARRAY_EACH(const struct part, part, sums->parts) {
		size_t pick[QUANTITIES] = { MOMENTS_TIME };

		if (find_quantity(part->counters, metric->numerator, &pick[NUMERATOR]) &&
		    find_quantity(part->counters, metric->denominator, &pick[DENOMINATOR])) {
			moments_merge(m, part->moments, pick);
			f.counted_ns += part->cpu_ns;
		}
	}
	f.estimate = estimate_ratio(m, NUMERATOR, DENOMINATOR);
	f.known =
		f.estimate.status == ESTIMATE_OK && switched_share(&sums->tally) <= SWITCHED_VOIDS;
	return f;
}

double figure_value(const struct row_sums *sums, const struct metric *metric)
{
	struct figure f = work_out(sums, metric);

	return f.known ? f.estimate.value * metric->scale : NAN;
}

static char *why_not_counted(const struct row_sums *sums, const struct metric *metric)
{
	ARRAY_EACH(const struct part, part, sums->parts) {
		const char *reason = why_missing(part->counters, metric->numerator);

		if (!reason)
			reason = why_missing(part->counters, metric->denominator);
		if (reason)
			return g_strdup(reason);
	}
	return g_strdup("its counters were not asked for; see --metrics and --events");
}

static char *why_null(const struct row_sums *sums, const struct metric *metric, enum grain grain,
		      const struct figure *f)
{
	if (f->counted_ns == 0)
		return why_not_counted(sums, metric);
	if (sums->tally.samples >= ESTIMATE_MIN_WINDOWS &&
	    switched_share(&sums->tally) > SWITCHED_VOIDS)
		return g_strdup("its threads seldom run for as long as a window");
	if (f->estimate.status == ESTIMATE_NO_DENOMINATOR)
		return g_strdup_printf("%s did not count beyond the probe effect",
				       metric->denominator);
	return g_strdup_printf("fewer than %d %s", ESTIMATE_MIN_WINDOWS,
			       grain <= GRAIN_LEAF ? "windows stayed inside the function"
						   : "valid windows");
}

static bool is_blurred(const struct tally *t, enum grain grain)
{
	double share = t->thread_shares ? t->thread_share / (double)t->thread_shares : NAN;

	if (switched_share(t) > SWITCHED_BLURS)
		return true;
	if (grain == GRAIN_LABELS)
		return false;
	if (grain == GRAIN_MODULE)
		return module_is_blurred(t->verdicts[VERDICT_CROSSED_MODULE], tally_valid(t));
	/* A window is kept for its user function, and says nothing of one kernel function in it. */
	return (grain == GRAIN_LEAF && t->kernel_ns > 0) ||
	       function_is_blurred(t->verdicts[VERDICT_KEPT], tally_valid(t), share);
}

json_t *figure_json(const struct row_sums *sums, const struct metric *metric, enum grain grain)
{
	struct figure f = work_out(sums, metric);

	if (!f.known) {
		g_autofree char *reason = why_null(sums, metric, grain, &f);

		return json_pack("{sn ss}", "value", "reason", reason);
	}

	json_t *json =
		json_pack("{sf sf sf ss sb}", "value", f.estimate.value * metric->scale, "low",
			  f.estimate.low * metric->scale, "high", f.estimate.high * metric->scale,
			  "estimator", "windows", "blurred", is_blurred(&sums->tally, grain));
	double counted = f.counted_ns / sums->tally.cpu_ns, switched = switched_share(&sums->tally);

	if (counted < 0.999 || switched > SWITCHED_NOTED)
		json_object_set_new(json, "coverage", json_real(counted * (1 - switched)));
	return json;
}
