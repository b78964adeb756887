/* A metric's value from sums over windows or event samples, with a 95% interval. docs/method.md
 * derives it. */
#pragma once

#include "metrics/formula.h"
#include "metrics/moments.h"
#include "metrics/totals.h"

#define ESTIMATE_MIN_WINDOWS 5
#define ESTIMATE_MIN_SAMPLES 5 /* of whatever event samples are divided by */
#define ESTIMATE_Z 1.959964

enum estimate_status {
	ESTIMATE_OK,
	ESTIMATE_TOO_FEW,
	ESTIMATE_NO_DENOMINATOR, /* it is zero, or cannot be told from zero */
	ESTIMATE_NOT_A_NUMBER,
};

struct estimate {
	enum estimate_status status;
	double value, low, high;
};

/* factor is positive. */
static inline struct estimate estimate_times(struct estimate e, double factor)
{
	return (struct estimate){ e.status, factor * e.value, factor * e.low, factor * e.high };
}

struct estimate estimate_ratio(const struct moments *m, size_t numerator, size_t denominator);

/* What the windows are a sample of. */
struct population {
	double cpu_ns;
	double samples; /* that this time was estimated from */
};

/* For a bound formula, whose name i is the moments' quantity i + 1, unless it is the duration. */
struct estimate estimate_formula(const struct moments *m, const struct formula *f,
				 struct population of);

/* The same two from event samples. totals has a quantity for each that the moments would have. */
struct estimate estimate_event_ratio(const struct total *totals, size_t numerator,
				     size_t denominator);
struct estimate estimate_from_events(const struct total *totals, const struct formula *f,
				     double cpu_ns);
struct estimate estimate_total(const struct total *t);

/*
 * The point z standard deviations out in a gamma distribution (Wilson and Hilferty). It is
 * skewed like a count where events are few, and normal where they are many.
 */
double estimate_gamma_point(double mean, double variance, double z);
/* How many standard deviations of chance make 95%, given how few windows there are. */
double estimate_t(const struct moments *m);
/* A variance from residuals is too small by this factor, as the fit used the same windows. */
double estimate_fit_factor(const struct moments *m);
