/* Which estimator a row's metric is shown by, and what the other says of it. */
#pragma once

#include "collector/query/figure.h"

struct choice {
	struct figure shown, other;
	bool checked;  /* both are sound, and at least one saw something */
	bool disagree; /* then, whether their intervals are apart */
};

/* forced is ESTIMATORS to take the better one. */
struct choice choice_make(const struct row_sums *sums, const struct column *metric, struct cut cut,
			  enum estimator forced);
json_t *choice_json(const struct row_sums *sums, const struct column *metric, struct cut cut,
		    enum estimator forced);
