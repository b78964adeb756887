/* The ClickHouse engine, which any number of collectors can share. See docs/clickhouse.md. */
#pragma once

#include "collector/store/clickhouse/options.h"
#include "collector/store/clickhouse/shard.h"
#include "collector/store/store.h"

/* Creates or upgrades its tables. Each shard must have a replica that answers. */
int store_open_clickhouse(const struct ch_options *o, struct store **out, struct error *err);

/* These take only such a store. */

/*
 * Has tend make roll-ups and remove data, until that monotonic time. For one collector at a time;
 * at first for none.
 */
void ch_tend_until(struct store *store, int64_t until_ns);
/* The shard that also has what the collectors share. */
struct ch_shard *ch_first_shard(struct store *store);
