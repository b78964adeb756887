/* Totals and ratios from event samples. Samples of two counters, or of time, are independent. */
#include "metrics/estimate.h"

/* The limits of a weighted sum of Poisson counts, as Fay and Feuer give them. */
struct estimate estimate_total(const struct total *t)
{
	double next = t->heaviest;

	return (struct estimate){
		ESTIMATE_OK,
		t->sum,
		estimate_gamma_point(t->sum, t->squares, -ESTIMATE_Z),
		estimate_gamma_point(t->sum + next, t->squares + next * next, ESTIMATE_Z),
	};
}

/*
 * Each limit of a / b is the r at which a - r b just reaches zero, with the variances that the two
 * intervals imply on that side (Donner and Zou).
 */
struct estimate estimate_event_ratio(const struct total *totals, size_t numerator,
				     size_t denominator)
{
	const struct total *time = &totals[MOMENTS_TIME];

	/* No events are none a second however roughly the time is known; the upper limit shows how.
	 */
	bool none_in_time =
		denominator == MOMENTS_TIME && time->samples && !totals[numerator].samples;

	if (!none_in_time && totals[denominator].samples < ESTIMATE_MIN_SAMPLES)
		return (struct estimate){ .status = ESTIMATE_TOO_FEW };

	struct estimate a = estimate_total(&totals[numerator]);
	struct estimate b = estimate_total(&totals[denominator]);
	double both = a.value * b.value;
	double a_low = a.low * (2 * a.value - a.low), a_high = a.high * (2 * a.value - a.high);
	double b_low = b.low * (2 * b.value - b.low), b_high = b.high * (2 * b.value - b.high);

	if (b_low <= 0)
		return (struct estimate){ .status = ESTIMATE_TOO_FEW };
	return (struct estimate){
		.value = a.value / b.value,
		.low = a_low > 0 ? a_low / (both + sqrt(fmax(0, both * both - a_low * b_high))) : 0,
		.high = (both + sqrt(fmax(0, both * both - a_high * b_low))) / b_low,
	};
}
