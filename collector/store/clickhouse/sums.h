/*
 * A cell's sums as ClickHouse makes and keeps them: an array of what adds up, and one of what has
 * a maximum. Those of fewer quantities are the start of those of more. No system calls.
 */
#pragma once

#include "collector/store/cells.h"
#include "collector/store/clickhouse/wire.h"

/*
 * Both kinds of query give these columns: step; label0, label1 and so on; charged, leaf and
 * frames; counter_set, quantities and exact; and all_totals and all_peaks.
 */
#define SUMS_FIELDS "isiisiiiAA"
#define SUMS_COLUMNS                                                                               \
	"step, label0, charged, leaf, frames, counter_set, toInt64(quantities), toInt64(exact),"   \
	" all_totals, all_peaks"

struct summing {
	const struct grouping *by;
	const char *const *labels; /* SQL for each of those columns; NULL-terminated */
	const char *condition;     /* for the table's rows */

	/* Only for slices. */
	int64_t since_ns, until_ns;
	size_t quantities; /* the most that those rows have */
};

/* New queries, over the tables `slices` and `sums`. The first counts each batch's rows once. */
char *sums_of_slices(const struct summing *s);
char *sums_of_sums(const struct summing *s);

/* Adds the last four fields of a row. Returns false if they are damaged. */
bool sums_read(struct cells *cells, const struct cell_key *key, const struct field *fields);
/* Appends the columns of the table `sums`, from `quantities` on. The cell must have totals. */
void sums_write(const struct cell_sums *sums, struct vector *to);
