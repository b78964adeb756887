/* How many events of one counter a row had in all, by its event samples. */
#pragma once

#include "collector/query/sums.h"

struct count {
	struct estimate estimate; /* too few: no time was watched for the counter */
	uint64_t samples;
	double coverage; /* the share of its time that was in batches that sample the counter */
};

/* counter is from menu_counters(). The selection tells how much of the time was watched. */
struct count count_of(const struct row_sums *row, const struct row_sums *selected,
		      const struct column *counter);
/* {"value", "low", "high", "samples"}, and "coverage" if that is short */
json_t *count_json(struct count c);
/* Each counter's count, with how it was sampled; or why it has none. */
json_t *counts_json(const struct row_sums *whole, const struct row_sums *selected,
		    const GArray *counters);
/* Finds a counter that has event samples, by its name or alias. Fails with -EINVAL and why. */
int counts_find(const struct row_sums *whole, struct menu *menu, const char *name,
		const struct column **out, struct error *err);
