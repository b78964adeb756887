/*
 * Copies an SQLite store into ClickHouse, a step at a time. A paper notes each step, and any step
 * may be made twice, so that it can end at any moment and go on later. Roll-ups are copied, not
 * made anew, since some have outlived their batches. Collectors may use the target meanwhile.
 */
#pragma once

#include "collector/store/store.h"

typedef struct import Import;

struct import_progress {
	bool is_new, is_done;
	int64_t periods, all_periods; /* of roll-ups, which come first */
	int64_t batches, all_batches;
	int64_t left_out; /* batches and roll-ups that are damaged, or too large */
	int64_t had;      /* batches that agents had also sent to the target */
};

/* Fails with -EEXIST if the target has had another state of this store. */
int import_begin(struct store *sqlite, struct store *clickhouse, struct import **out,
		 struct error *err);
int import_step(struct import *i, struct error *err);
struct import_progress import_progress(const struct import *i);
void import_free(struct import *i);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Import, import_free)
