/* A shard's tables. docs/clickhouse.md says what each is for. */
#pragma once

#include "base/clock.h"
#include "collector/store/clickhouse/shard.h"

#define CH_SCHEMA_VERSION 1

/* What one partition spans of kept_ns, the time by the store's own clock when its rows came. */
#define DETAIL_SPAN_NS HOUR
#define SUMS_SPAN_NS DAY
#define NAMES_SPAN_NS (30 * DAY)

enum ch_table {
	TABLE_PAPERS,
	TABLE_SLICES,
	TABLE_BATCHES,
	TABLE_FUNCTIONS,
	TABLE_COUNTER_SETS,
	TABLE_CONTACTS,
	TABLE_DROPS,
	TABLE_ABSENT,
	TABLE_SUMS,
	TABLE_TURNS,
	TABLE_NEWS,
	TABLE_CHUNKS,
	TABLES,
};

const char *ch_table_name(enum ch_table table);
/* A new "table (column, ..)", with every column that has no default, in their order. */
char *ch_table_columns(enum ch_table table);
/* ch_insert() into those columns. */
void ch_fill(struct ch_session *s, enum ch_table table, const struct vector *rows);

/* Creates the database, and whatever tables and columns it lacks, on one replica. */
int ch_prepare_schema(struct ch_shard *sh, struct ch_replica *r, struct error *err);
