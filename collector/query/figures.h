/* From the sums of a report's row to its metrics. */
#pragma once

#include "collector/query/menu.h"
#include "collector/store/store.h"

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

/* set is the menu's number for the cell's counters. */
void row_sums_add(struct row_sums *sums, const struct cell *cell, guint set);
void row_sums_clear(struct row_sums *sums);

/* NAN where the figure is null. */
double figure_value(const struct row_sums *sums, const struct column *metric);
json_t *figure_json(const struct row_sums *sums, const struct column *metric, enum grain grain);
