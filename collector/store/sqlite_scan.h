/* Reads blocks and roll-ups into cells, for a query or for a further roll-up. */
#pragma once

#include "collector/store/cells.h"
#include "collector/store/rollup.h"
#include "collector/store/sqlite.h"

/* What scan_block() needs of a row, with the tables as b and k. */
#define BLOCK_COLUMNS "b.start_ns, b.effective_rate, k.samples"

#define DAMAGED_SAMPLES "the store is damaged: some samples cannot be unpacked"

struct scan_frame {
	int64_t function;
	uint64_t caller; /* a key's stack, or 0 */
};

struct scan {
	struct reader *reader;
	struct cells cells;
	enum shape shape;   /* whose labels to keep; SHAPES for those of the grouping */
	json_t *labels;     /* an array, by a key's labels less one */
	GArray *frames;     /* struct scan_frame, by a key's stack less one */
	GHashTable *groups; /* a label set's id to a key's labels */
	struct intern *label_texts, *frame_numbers;
	bool of_tasks; /* or else the far fewer label sets of services will do */
};

void scan_init(struct scan *s, struct reader *r, const struct grouping *by, enum shape shape);
void scan_clear(struct scan *s);
/*
 * Adds what lies within the times to each of n scans. row has BLOCK_COLUMNS and, if they go by
 * leaf or stack, k.stacks. Returns false, and adds nothing, if the block is damaged.
 */
bool scan_block(struct scan *scans, size_t n, sqlite3_stmt *row, int64_t since_ns,
		int64_t until_ns);
/* row has a roll-up's period_ns, label_set and cells. */
void scan_rollup(struct scan *s, sqlite3_stmt *row);
