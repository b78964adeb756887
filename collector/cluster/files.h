/* Debug files in the store. Each collector keeps a copy of all on its own shelf. */
#pragma once

#include "collector/names/shelf.h"
#include "collector/store/clickhouse/shard.h"

/* Durably, unless the store has it. */
int files_share(struct ch_shard *sh, int fd, const atomic_bool *stop, struct error *err);

struct files;

/* Shares what the shelf keeps from now on, and a thread fetches what it lacks. */
int files_start(struct ch_shard *sh, struct shelf *shelf, const char *dir, struct files **out,
		struct error *err);
void files_stop(struct files *f); /* accepts NULL */
