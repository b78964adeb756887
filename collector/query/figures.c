#include "collector/query/figures.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "collector/query/answers.h"
#include "metrics/blur.h"
#include "metrics/estimate.h"

struct part {
	guint set;
	struct moments *moments;
	struct population of;
};

static struct part *find_part(struct row_sums *sums, const struct cell *cell, guint set)
{
	if (!sums->parts)
		sums->parts = ARRAY_OF(struct part);
	ARRAY_EACH(struct part, part, sums->parts) {
		if (part->set == set)
			return part;
	}

	struct part part = { set, moments_new(cell->moments->quantities) };
	g_array_append_val(sums->parts, part);
	return ARRAY_AT(sums->parts, struct part, sums->parts->len - 1);
}

void row_sums_add(struct row_sums *sums, const struct cell *cell, guint set)
{
	size_t same[MOMENTS_MAX_QUANTITIES];

	tally_merge(&sums->tally, &cell->tally);
	if (!cell->moments)
		return;

	struct part *part = find_part(sums, cell, set);
	for (size_t q = 0; q < G_N_ELEMENTS(same); q++)
		same[q] = q;
	moments_merge(part->moments, cell->moments, same, 1);
	part->of.cpu_ns += cell->tally.cpu_ns;
	part->of.samples += (double)cell->tally.samples;
}

void row_sums_clear(struct row_sums *sums)
{
	if (!sums->parts)
		return;
	ARRAY_EACH(struct part, part, sums->parts)
		g_free(part->moments);
	g_array_unref(g_steal_pointer(&sums->parts));
}

static const struct serving *serving_of(const struct column *metric, const struct part *part)
{
	return ARRAY_AT(metric->servings, struct serving, part->set);
}

static double switched_share(const struct tally *t)
{
	return (double)t->verdicts[VERDICT_SWITCHED] / (double)t->samples;
}

struct figure {
	struct estimate estimate;
	const struct formula *formula; /* one of those behind it; NULL if no host counts it */
	unsigned int formulas;         /* that gave a value */
	double counted_ns;             /* the CPU time of the hosts that have those */
};

static struct estimate estimate_one(const struct row_sums *sums, const struct column *metric,
				    const struct formula *formula, struct population of,
				    double *cpu_ns)
{
	g_autofree struct moments *m = moments_new(formula->names->len + 1);

	*cpu_ns = 0;
	ARRAY_EACH(const struct part, part, sums->parts) {
		const struct serving *s = serving_of(metric, part);

		if (s->formula != formula)
			continue;
		*cpu_ns += part->of.cpu_ns;
		if (s->weight > 0)
			moments_merge(m, part->moments, s->pick, s->weight);
	}
	return estimate_formula(m, formula, of);
}

/*
 * Counts add up only under one formula. Where CPUs differ in it, as they do for top-down, the
 * figure is the mean of theirs, by CPU time.
 */
static struct figure work_out(const struct row_sums *sums, const struct column *metric)
{
	g_autoptr(GPtrArray) formulas = g_ptr_array_new();
	struct figure f = { .estimate.status = ESTIMATE_TOO_FEW_WINDOWS };
	struct estimate sum = { 0 };
	struct population of = { 0 };

	ARRAY_EACH(const struct part, part, sums->parts) {
		if (!serving_of(metric, part)->formula)
			continue;
		array_add_once(formulas, serving_of(metric, part)->formula);
		of = (struct population){ of.cpu_ns + part->of.cpu_ns,
					  of.samples + part->of.samples };
	}
	for (guint i = 0; i < formulas->len; i++) {
		double ns;

		f.formula = formulas->pdata[i];
		f.estimate = estimate_one(sums, metric, f.formula, of, &ns);
		if (f.estimate.status != ESTIMATE_OK)
			continue;
		sum.value += ns * f.estimate.value;
		sum.low += ns * f.estimate.low;
		sum.high += ns * f.estimate.high;
		f.counted_ns += ns;
		f.formulas++;
	}
	if (f.formulas && formulas->len > 1)
		f.estimate = (struct estimate){ ESTIMATE_OK, sum.value / f.counted_ns,
						sum.low / f.counted_ns, sum.high / f.counted_ns };
	return f;
}

static bool is_known(const struct row_sums *sums, const struct figure *f)
{
	return f->formulas && isfinite(f->estimate.high - f->estimate.low) &&
	       switched_share(&sums->tally) <= SWITCHED_VOIDS;
}

double figure_value(const struct row_sums *sums, const struct column *metric)
{
	struct figure f = work_out(sums, metric);

	return is_known(sums, &f) ? f.estimate.value : NAN;
}

/* A host that tried has more to say than one that was never asked. */
static char *why_not_counted(const struct row_sums *sums, const struct column *metric)
{
	const char *reason = MENU_NOT_ASKED;

	ARRAY_EACH(const struct part, part, sums->parts) {
		if (strcmp(reason, MENU_NOT_ASKED) == 0 && serving_of(metric, part)->reason)
			reason = serving_of(metric, part)->reason;
	}
	return g_strdup(reason);
}

static char *why_no_denominator(const struct formula *f)
{
	struct ratio ratio;

	if (!formula_as_ratio(f, &ratio))
		return g_strdup("division by zero: a divisor is zero, or cannot be told from zero");
	return g_strdup_printf("division by zero: %s did not count beyond the probe effect",
			       (char *)f->names->pdata[ratio.denominator]);
}

static char *why_null(const struct row_sums *sums, const struct column *metric, enum grain grain,
		      const struct figure *f)
{
	const struct tally *t = &sums->tally;

	if (!f->formula)
		return why_not_counted(sums, metric);
	if (t->samples >= ESTIMATE_MIN_WINDOWS && switched_share(t) > SWITCHED_VOIDS)
		return g_strdup("its threads seldom run for as long as a window");
	if (f->estimate.status == ESTIMATE_NO_DENOMINATOR)
		return why_no_denominator(f->formula);
	if (f->estimate.status != ESTIMATE_TOO_FEW_WINDOWS)
		return g_strdup("its formula gives no finite number");
	if (t->verdicts[VERDICT_COUNTERS_STOPPED] >= ESTIMATE_MIN_WINDOWS)
		return g_strdup(
			"its counters seldom or never ran: another tool held the PMU, or the "
			"kernel throttled sampling");
	if ((grain <= GRAIN_LEAF ? t->verdicts[VERDICT_KEPT] : tally_valid(t)) >=
	    ESTIMATE_MIN_WINDOWS)
		return g_strdup_printf("its counters ran in fewer than %d of the windows",
				       ESTIMATE_MIN_WINDOWS);
	return g_strdup_printf("fewer than %d %s", ESTIMATE_MIN_WINDOWS,
			       grain <= GRAIN_LEAF ? "windows stayed inside the function"
						   : "valid windows");
}

/* NULL unless there are several. */
static json_t *mixed_core_types(const struct row_sums *sums, const struct column *metric)
{
	json_auto_t *seen = json_object();

	ARRAY_EACH(const struct part, part, sums->parts) {
		const struct serving *s = serving_of(metric, part);

		if (s->core_type && s->weight > 0 && part->moments->windows)
			json_object_set_new(seen, s->core_type, json_true());
	}
	if (json_object_size(seen) < 2)
		return NULL;

	g_autofree const char **names = sorted_keys(seen);
	json_t *list = json_array();

	for (const char **name = names; *name; name++)
		json_array_append_new(list, json_string(*name));
	return list;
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

json_t *figure_json(const struct row_sums *sums, const struct column *metric, enum grain grain)
{
	struct figure f = work_out(sums, metric);

	if (!is_known(sums, &f)) {
		g_autofree char *reason = why_null(sums, metric, grain, &f);

		return json_pack("{sn ss}", "value", "reason", reason);
	}

	json_t *json = json_pack("{sf sf sf ss sb}", "value", f.estimate.value, "low",
				 f.estimate.low, "high", f.estimate.high, "estimator", "windows",
				 "blurred", is_blurred(&sums->tally, grain));
	double counted = f.counted_ns / sums->tally.cpu_ns, switched = switched_share(&sums->tally);

	if (counted < 0.999 || switched > SWITCHED_NOTED)
		json_object_set_new(json, "coverage", json_real(counted * (1 - switched)));
	if (f.formulas > 1)
		json_object_set_new(json, "formulas", json_integer(f.formulas));
	json_object_update_new(json,
			       json_pack("{so*}", "core_types", mixed_core_types(sums, metric)));
	return json;
}
