/* The flags that say where a ClickHouse store is. */
#pragma once

#include "base/flags.h"

#define CH_MAX_SHARDS 64
#define CH_MAX_REPLICAS 8

extern const struct flag store_flags[];

struct ch_options {
	GPtrArray *shards; /* each a GStrv of its replicas' URLs; empty for SQLite */
	char *database;
	const char *credentials_file, *ca_file; /* borrowed, or NULL */
	int64_t pace_ns;                        /* between one collector's inserts into a shard */
	int64_t insert_ns; /* no collector's insert lasts longer; 0 if none runs beside tend */
};

/* Fails with -EINVAL. */
int ch_options_read(const GArray *params, struct ch_options *o, struct error *err);
void ch_options_clear(struct ch_options *o);
#define AUTO_CH_OPTIONS __attribute__((cleanup(ch_options_clear)))

/* Gives "USER:PASSWORD", from a file that has that line. No message quotes it. */
int ch_read_credentials(const char *path, char **login, struct error *err);
