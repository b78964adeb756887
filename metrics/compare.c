#include "metrics/compare.h"

#include <glib.h>

/* The chance that any test of a comparison errs in one direction. */
#define ALPHA 0.025
#define LEAST_SAMPLES 20
#define LEAST_DF 1.5
/* "Unchanged" rules out a change by this factor, at least. */
#define RULED_OUT 1.5

/* Welch and Satterthwaite's. */
struct variance variance_add(struct variance a, struct variance b)
{
	double sum = a.value + b.value;

	if (a.value == 0 || b.value == 0)
		return a.value == 0 ? b : a;
	return (struct variance){
		sum, sum * sum / (a.value * a.value / a.df + b.value * b.value / b.df)
	};
}

double effective_parts(const double *sizes, size_t n)
{
	double sum = 0, squares = 0;

	for (size_t i = 0; i < n; i++) {
		sum += sizes[i];
		squares += sizes[i] * sizes[i];
	}
	return sum > 0 ? sum * sum / squares : 0;
}

static double sum_of(const double *values, size_t n)
{
	double sum = 0;

	for (size_t i = 0; i < n; i++)
		sum += values[i];
	return sum;
}

struct variance variance_of_parts(const double *costs, const double *sizes, size_t n)
{
	double cost = sum_of(costs, n), size = sum_of(sizes, n), squares = 0;
	double df = effective_parts(sizes, n) - 1;

	if (df < 0.1 || cost == 0)
		return (struct variance){ 0, fmax(df, 0) };
	for (size_t i = 0; i < n; i++)
		squares += pow(costs[i] / cost - sizes[i] / size, 2);
	return (struct variance){ squares * (df + 1) / df, df };
}

struct variance variance_of_busy_parts(const double *costs, const double *sizes, size_t n)
{
	g_autofree double *busy_costs = g_new0(double, n + 1), *busy_sizes = g_new0(double, n + 1);
	double usual = 0, cost = sum_of(costs, n);
	size_t busy = 0;

	for (size_t i = 0; i < n; i++)
		usual += costs[i] > 0 && sizes[i] > 0 ? costs[i] / cost * costs[i] / sizes[i] : 0;
	for (size_t i = 0; i < n; i++) {
		busy_costs[busy] = costs[i];
		busy_sizes[busy] = sizes[i];
		busy += costs[i] >= usual * sizes[i] / 2;
	}
	return variance_of_parts(busy_costs, busy_sizes, busy);
}

/* How many standard errors leave the chance `tail` beyond them, in Student's distribution. */
static double quantile(double tail, double df)
{
	double low = 0, high = 10;

	for (int i = 0; i < 24; i++)
		*(erfc((low + high) / 2 / G_SQRT2) / 2 > tail ? &low : &high) = (low + high) / 2;
	df = fmin(df, 1e6);
	/* Wallace's approximation, which is a little wide where df is small. */
	return sqrt(df * expm1(pow(high * (8 * df + 3) / (8 * df + 1), 2) / df));
}

/*
 * The least factor by which `seen` exceeds a side without samples: with any smaller one, it is too
 * unlikely that all of them would have come on its side. Bursts count as fewer samples.
 */
static double least_factor(const struct amount *seen, const struct amount *empty, double tail)
{
	double p = pow(tail, seen->variance.value);

	return p / (1 - p) * seen->grain / empty->grain;
}

static struct change bound(const struct amount *before, const struct amount *after, double tail)
{
	if (before->samples == 0)
		return (struct change){
			.tested = true, INFINITY, least_factor(after, before, tail) - 1, INFINITY
		};
	if (after->samples == 0)
		return (struct change){
			.tested = true, -1, -1, 1 / least_factor(before, after, tail) - 1
		};

	struct variance v = variance_add(before->variance, after->variance);
	double factor = after->value / before->value;
	double error = v.value > 0 ? exp(quantile(tail, v.df) * sqrt(v.value)) : 1;

	return (struct change){
		.tested = true, factor - 1, factor / error - 1, factor * error - 1
	};
}

bool compare_can_test(double samples_before, double samples_after)
{
	return samples_before + samples_after >= LEAST_SAMPLES;
}

static bool has_variance(const struct amount *a)
{
	return a->samples == 0 || a->variance.df >= LEAST_DF;
}

struct change compare(const struct amount *before, const struct amount *after, struct standard s)
{
	if (!compare_can_test(before->samples, after->samples) || !has_variance(before) ||
	    !has_variance(after))
		return (struct change){ .value = after->value / before->value - 1 };

	struct change c = bound(before, after, ALPHA / (double)MAX(s.tests, 1));
	struct change alone = bound(before, after, ALPHA);
	double matters = 1 + s.threshold, ruled_out = fmax(matters, RULED_OUT);

	if (1 + c.low > matters)
		c.trend = TREND_MORE;
	else if (1 + c.high < 1 / matters)
		c.trend = TREND_LESS;
	else if (1 + c.high < ruled_out && 1 + c.low > 1 / ruled_out && 1 + alone.low <= matters &&
		 1 + alone.high >= 1 / matters)
		c.trend = TREND_UNCHANGED;
	return c;
}

enum cause compare_cause(double rise, struct estimate before, struct estimate after)
{
	if (before.low <= 0 || after.low <= 0)
		return CAUSE_UNKNOWN;

	/* Time is instructions over IPC, so their logarithms share the rise. */
	double all = log1p(rise), slower = log(before.value / after.value);
	double error = hypot(log(before.high / before.low), log(after.high / after.low)) / 2;

	if (slower > all / 2)
		return slower > error ? CAUSE_STALLS : CAUSE_UNKNOWN;
	return all - slower > error ? CAUSE_WORK : CAUSE_UNKNOWN;
}
