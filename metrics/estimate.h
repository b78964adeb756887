/* A metric's value from sums over windows, with a 95% interval. docs/method.md derives it. */
#pragma once

#include "metrics/formula.h"
#include "metrics/moments.h"

#define ESTIMATE_MIN_WINDOWS 5
#define ESTIMATE_Z 1.959964

enum estimate_status {
	ESTIMATE_OK,
	ESTIMATE_TOO_FEW_WINDOWS,
	ESTIMATE_NO_DENOMINATOR, /* it is zero, or cannot be told from zero */
	ESTIMATE_NOT_A_NUMBER,
};

struct estimate {
	enum estimate_status status;
	double value, low, high;
};

struct estimate estimate_ratio(const struct moments *m, size_t numerator, size_t denominator);

/* What the windows are a sample of. */
struct population {
	double cpu_ns;
	double samples; /* that this time was estimated from */
};

/* For a bound formula, whose name i is the moments' quantity i + 1, unless it is the duration. */
struct estimate estimate_formula(const struct moments *m, const struct formula *f,
				 struct population of);

/* How many standard deviations of chance make 95%, given how few windows there are. */
double estimate_t(const struct moments *m);
/* A variance from residuals is too small by this factor, as the fit used the same windows. */
double estimate_fit_factor(const struct moments *m);
