#include "metrics/estimate.h"

#include <math.h>

/* The 97.5th percentile of Student's t, as a series in 1/df: within 1% from df = 2. */
static double t_quantile(double df)
{
	return ESTIMATE_Z + (2.372271 + (2.822499 + (2.555850 + 1.589534 / df) / df) / df) / df;
}

double estimate_gamma_point(double mean, double variance, double z)
{
	if (mean <= 0)
		return 0;

	double spread = sqrt(variance) / mean / 3;
	return mean * pow(fmax(0, 1 - spread * spread + z * spread), 3);
}

double estimate_fit_factor(const struct moments *m)
{
	double effective_windows = pow(moments_sum(m, MOMENTS_TIME), 2) /
				   moments_product(m, MOMENTS_TIME, MOMENTS_TIME);

	return fmax(1 - 1 / effective_windows, 0.1);
}

/* The variance of the numerator's total around ratio times the denominator's. */
static double sampling_variance(const struct moments *m, size_t a, size_t b, double ratio)
{
	double squares = moments_product(m, a, a) - 2 * ratio * moments_product(m, a, b) +
			 ratio * ratio * moments_product(m, b, b);

	return fmax(0, squares) / estimate_fit_factor(m);
}

/* The same for the probe effect, taken as one error shared by all windows: it never shrinks. */
static double probe_variance(const struct moments *m, size_t a, size_t b, double ratio)
{
	return pow(moments_time_shift(m, a) - ratio * moments_time_shift(m, b), 2) +
	       pow(moments_count_shift(m, a), 2) + pow(ratio * moments_count_shift(m, b), 2);
}

/* Satterthwaite's: a few heavy windows can carry the whole variance. */
static double degrees_of_freedom(const struct moments *m)
{
	return fmax(2, pow(moments_product(m, MOMENTS_TIME, MOMENTS_TIME), 2) / m->time_pow4 - 1);
}

double estimate_t(const struct moments *m)
{
	return t_quantile(degrees_of_freedom(m));
}

struct estimate estimate_ratio(const struct moments *m, size_t numerator, size_t denominator)
{
	if (m->windows < ESTIMATE_MIN_WINDOWS)
		return (struct estimate){ .status = ESTIMATE_TOO_FEW };

	double base = moments_sum(m, denominator);
	if (base <= ESTIMATE_Z * moments_count_shift(m, denominator))
		return (struct estimate){ .status = ESTIMATE_NO_DENOMINATOR };

	/* Subtracting the probe effect can leave less than nothing. */
	double total = fmax(0, moments_sum(m, numerator));
	double ratio = moments_sum(m, numerator) / base;
	double variance = sampling_variance(m, numerator, denominator, ratio);
	double t = estimate_t(m);
	/*
	 * The upper end allows for one more event than was seen, so that seeing none does not
	 * prove that there are none. Where events come in bursts, it is one more burst.
	 */
	double event = m->max_weight;
	double burst = fmax(event, variance / fmax(total, sqrt(variance) + event));
	double below = total - estimate_gamma_point(total, variance + event * event, -t);
	double above = estimate_gamma_point(total + burst, variance + burst * burst, t) - total;
	double probe = ESTIMATE_Z * sqrt(probe_variance(m, numerator, denominator, ratio));

	return (struct estimate){
		.value = total / base,
		.low = fmax(0, total - hypot(below, probe)) / base,
		.high = (total + hypot(above, probe)) / base,
	};
}
