/* From the sums of a report's row to its metrics. */
#pragma once

#include "collector/store/store.h"
#include "metrics/estimate.h"
#include "metrics/metric.h"

/* What a row stands for, which decides its windows and when it is blurred. */
enum grain {
	GRAIN_FUNCTION,
	GRAIN_LEAF,
	GRAIN_MODULE,
	GRAIN_LABELS,
};

/* A row's sums. Hosts and groups differ in their counters, so it has a part for each set. */
struct row_sums {
	struct tally tally;
	GArray *parts;
};

void row_sums_add(struct row_sums *sums, const struct cell *cell);
void row_sums_clear(struct row_sums *sums);

/*
 * A new array of struct metric: the standard ones, the others that were asked for, and a rate for
 * each remaining counter. sets holds cell.counters, and must outlive the array.
 */
GArray *metrics_to_show(const GPtrArray *sets);
/* NAN where the figure is null. */
double figure_value(const struct row_sums *sums, const struct metric *metric);
json_t *figure_json(const struct row_sums *sums, const struct metric *metric, enum grain grain);
