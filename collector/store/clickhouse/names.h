/* What the ids in one answer stand for. */
#pragma once

#include "collector/store/clickhouse/shard.h"
#include "collector/store/store.h"

struct ch_names {
	GHashTable *functions, *counter_sets; /* by id */
	GHashTable *places;                   /* of compiled code, to its one name or "" */
	GStringChunk *texts;
};

void ch_names_init(struct ch_names *n);
void ch_names_clear(struct ch_names *n);
/* Both are sets of ids. */
void ch_names_read(struct ch_names *n, struct ch_session *s, GHashTable *functions,
		   GHashTable *counter_sets);
/* These give NULL for an id that was not found. */
const struct function_name *ch_function(struct ch_names *n, uint64_t id);
json_t *ch_counter_set(const struct ch_names *n, uint64_t id);
