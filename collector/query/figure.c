#include "collector/query/figure.h"

#include <string.h>

#include "metrics/blur.h"

/* Less of a row's time than this is not worth a mark. */
#define NEGLIGIBLE 0.001

const char *const estimator_names[] = { "windows", "events", NULL };

static double switched_share(const struct tally *t)
{
	return (double)t->verdicts[VERDICT_SWITCHED] / (double)t->samples;
}

/* NULL unless the part's hosts serve the metric by this estimator. */
static const struct formula *formula_of(const struct column *metric, const struct part *part,
					enum estimator estimator)
{
	const struct serving *s = serving_of(metric, part);

	return estimator == BY_EVENTS && s->unsampled ? NULL : s->formula;
}

bool figure_uses(const struct figure *f, const struct column *metric, const struct part *part)
{
	return formula_of(metric, part, f->estimator) && serving_of(metric, part)->weight > 0 &&
	       (f->estimator == BY_EVENTS || part->moments);
}

/* For f's formula. *cpu_ns is the row's time on the hosts that have it. */
static struct estimate estimate_one(const struct row_sums *sums, const struct column *metric,
				    const struct figure *f, struct population of, double *cpu_ns)
{
	g_autofree struct moments *m = moments_new(f->formula->names->len + 1);
	struct total totals[MOMENTS_MAX_QUANTITIES] = { 0 };

	*cpu_ns = 0;
	ARRAY_EACH(const struct part, part, sums->parts) {
		const struct serving *s = serving_of(metric, part);

		if (formula_of(metric, part, f->estimator) != f->formula)
			continue;
		*cpu_ns += part->of.cpu_ns;
		if (f->estimator == BY_EVENTS)
			part_add_totals(part, metric, totals);
		else if (figure_uses(f, metric, part))
			moments_merge(m, part->moments, s->pick, s->weight);
	}
	return f->estimator == BY_EVENTS ? estimate_from_events(totals, f->formula, of.cpu_ns)
					 : estimate_formula(m, f->formula, of);
}

/*
 * Counts add up only under one formula. Where CPUs differ in it, as they do for top-down, the
 * figure is the mean of theirs, by CPU time.
 */
static struct figure work_out(const struct row_sums *sums, const struct column *metric,
			      enum estimator estimator)
{
	g_autoptr(GPtrArray) formulas = g_ptr_array_new();
	struct figure f = { estimator, { ESTIMATE_TOO_FEW }, .exact = estimator == BY_EVENTS };
	struct estimate sum = { 0 };
	struct population of = { 0 };
	double counted_ns = 0, ns;

	ARRAY_EACH(const struct part, part, sums->parts) {
		if (!formula_of(metric, part, estimator))
			continue;
		array_add_once(formulas, serving_of(metric, part)->formula);
		f.exact &= serving_of(metric, part)->exact;
		of = (struct population){ of.cpu_ns + part->of.cpu_ns,
					  of.samples + part->of.samples };
	}
	for (guint i = 0; i < formulas->len; i++) {
		f.formula = formulas->pdata[i];
		f.estimate = estimate_one(sums, metric, &f, of, &ns);
		if (f.estimate.status != ESTIMATE_OK)
			continue;
		sum.value += ns * f.estimate.value;
		sum.low += ns * f.estimate.low;
		sum.high += ns * f.estimate.high;
		counted_ns += ns;
		f.formulas++;
	}
	if (f.formulas && formulas->len > 1)
		f.estimate = (struct estimate){ ESTIMATE_OK, sum.value / counted_ns,
						sum.low / counted_ns, sum.high / counted_ns };
	f.known = f.formulas && isfinite(f.estimate.high - f.estimate.low);
	f.coverage = counted_ns < (1 - NEGLIGIBLE) * sums->tally.cpu_ns
			     ? counted_ns / sums->tally.cpu_ns
			     : 1;
	return f;
}

static bool windows_blur(const struct tally *t, struct cut cut)
{
	double share = t->thread_shares ? t->thread_share / (double)t->thread_shares : NAN;

	if (cut.by_callers || switched_share(t) > SWITCHED_BLURS)
		return true;
	if (cut.grain == GRAIN_LABELS)
		return false;
	if (cut.grain == GRAIN_MODULE)
		return module_is_blurred(t->verdicts[VERDICT_CROSSED_MODULE], tally_valid(t));
	/* A window is kept for its user function, and says nothing of one kernel function in it. */
	return (cut.grain == GRAIN_LEAF && t->kernel_ns > 0) ||
	       function_is_blurred(t->verdicts[VERDICT_KEPT], tally_valid(t), share);
}

struct figure figure_of(const struct row_sums *sums, const struct column *metric, struct cut cut,
			enum estimator estimator)
{
	struct figure f = work_out(sums, metric, estimator);
	double switched = switched_share(&sums->tally);

	if (estimator == BY_EVENTS)
		return f;
	f.known &= switched <= SWITCHED_VOIDS;
	f.blurred = windows_blur(&sums->tally, cut);
	if (f.coverage < 1 || switched > SWITCHED_NOTED)
		f.coverage *= 1 - switched;
	return f;
}

/* A host that tried has more to say than one that was never asked. */
static char *why_not_counted(const struct row_sums *sums, const struct column *metric)
{
	const char *reason = MENU_NOT_ASKED;

	ARRAY_EACH(const struct part, part, sums->parts) {
		const struct serving *s = serving_of(metric, part);

		if (s->formula)
			return g_strdup(s->unsampled);
		if (strcmp(reason, MENU_NOT_ASKED) == 0 && s->reason)
			reason = s->reason;
	}
	return g_strdup(reason);
}

static char *why_no_denominator(const struct figure *f)
{
	struct ratio ratio;

	if (!formula_as_ratio(f->formula, &ratio))
		return g_strdup("division by zero: a divisor is zero, or cannot be told from zero");
	return g_strdup_printf("division by zero: %s did not count beyond the probe effect",
			       (char *)f->formula->names->pdata[ratio.denominator]);
}

static char *why_few_windows(const struct tally *t, struct cut cut)
{
	bool kept_only = cut_keeps_windows(cut);

	if (t->verdicts[VERDICT_COUNTERS_STOPPED] >= ESTIMATE_MIN_WINDOWS)
		return g_strdup(
			"its counters seldom or never ran: another tool held the PMU, or the "
			"kernel throttled sampling");
	if ((kept_only ? t->verdicts[VERDICT_KEPT] : tally_valid(t)) >= ESTIMATE_MIN_WINDOWS)
		return g_strdup_printf("its counters ran in fewer than %d of the windows",
				       ESTIMATE_MIN_WINDOWS);
	return g_strdup_printf("fewer than %d %s", ESTIMATE_MIN_WINDOWS,
			       kept_only ? "windows stayed inside the function" : "valid windows");
}

static char *why_few_samples(const struct formula *f)
{
	struct ratio ratio;
	const char *what =
		formula_as_ratio(f, &ratio) ? f->names->pdata[ratio.denominator] : FORMULA_DURATION;

	if (strcmp(what, FORMULA_DURATION) == 0)
		what = "its time";
	return g_strdup_printf("too few samples of %s to divide events by", what);
}

char *figure_why_null(const struct figure *f, const struct row_sums *sums,
		      const struct column *metric, struct cut cut)
{
	const struct tally *t = &sums->tally;

	if (sums->parts->len == 0)
		return g_strdup("it has no samples");
	if (!f->formula)
		return why_not_counted(sums, metric);
	if (f->estimator == BY_WINDOWS && t->samples >= ESTIMATE_MIN_WINDOWS &&
	    switched_share(t) > SWITCHED_VOIDS)
		return g_strdup("its threads seldom run for as long as a window");
	if (f->estimate.status == ESTIMATE_NO_DENOMINATOR)
		return why_no_denominator(f);
	if (f->estimate.status != ESTIMATE_TOO_FEW)
		return g_strdup("its formula gives no finite number");
	return f->estimator == BY_WINDOWS ? why_few_windows(t, cut) : why_few_samples(f->formula);
}
