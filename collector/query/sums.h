/* What the cells of one row add up to. */
#pragma once

#include "collector/query/menu.h"
#include "collector/store/store.h"
#include "metrics/estimate.h"

/* Hosts and groups differ in their counters, so a row has a part for each set. */
struct part {
	guint set;
	struct population of;
	size_t quantities;
	struct moments *moments; /* NULL while no window is used */
	struct total *totals;
};

struct row_sums {
	struct tally tally;
	GArray *parts; /* NULL until a cell with counters is added */
};

/* Gives it its parts, as a row needs that may never get a sample. */
void row_sums_open(struct row_sums *sums);
/* set is the menu's number for the cell's counters. */
void row_sums_add(struct row_sums *sums, const struct cell *cell, guint set);
void row_sums_merge(struct row_sums *into, const struct row_sums *from);
void row_sums_clear(struct row_sums *sums);

static inline const struct serving *serving_of(const struct column *metric, const struct part *part)
{
	return ARRAY_AT(metric->servings, struct serving, part->set);
}

/* Adds the part's event samples to `into`, in the order of its formula for the metric. */
void part_add_totals(const struct part *part, const struct column *metric, struct total *into);
