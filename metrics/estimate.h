/* A ratio of two totals, with a 95% interval. docs/method.md derives it. */
#pragma once

#include "metrics/moments.h"

#define ESTIMATE_MIN_WINDOWS 5

enum estimate_status {
	ESTIMATE_OK,
	ESTIMATE_TOO_FEW_WINDOWS,
	ESTIMATE_NO_DENOMINATOR,
};

struct estimate {
	enum estimate_status status;
	double value, low, high;
};

struct estimate estimate_ratio(const struct moments *m, size_t numerator, size_t denominator);
