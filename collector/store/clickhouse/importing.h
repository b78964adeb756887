/* What the parts of an import share. */
#pragma once

#include "collector/store/clickhouse/import.h"
#include "collector/store/clickhouse/shipment.h"
#include "collector/store/sqlite_dump.h"

/* One step holds about this much in rows. */
#define IMPORT_STEP_BYTES (48 << 20)

struct import {
	struct dump *dump;
	struct dump_summary source;
	struct ch_store *store;
	char *name;
	json_t *paper;
	GArray *periods;     /* struct dump_period */
	GHashTable *renamed; /* the id of a function in SQLite to that in ClickHouse */
	bool is_new;
};

/* Data keeps its age, counted back from a time that the shard took for rolled up at the start. */
int64_t import_kept_ns(const struct import *i, const struct ch_member *m, int64_t age_ns);
void import_note(struct import *i, const char *key, int64_t value);
void import_count(struct import *i, const char *key, int64_t more);
int import_save(struct import *i, struct error *err);

/* Looks for the source's batches in the target, and writes nothing. Fails as import_begin(). */
int import_check_receipts(struct import *i, struct error *err);
int import_receipts(struct import *i, struct error *err);
int import_period(struct import *i, struct error *err);
/* Writes the row of the last period's turn, which the paper names before it is written. */
int import_confirm_period(struct import *i, struct error *err);
