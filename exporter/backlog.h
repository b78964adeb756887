/* The batches that wait for the collector, oldest first, within a limit on their bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct waiting_batch {
	GBytes *bytes;
	uint64_t samples;
};

struct backlog {
	GQueue batches; /* struct waiting_batch */
	size_t bytes, max_bytes;
	void (*on_drop)(void *ctx, uint64_t samples);
	void *ctx;
};

/* Takes a reference. When over the limit, drops the oldest but one: that may be on its way. */
void backlog_push(struct backlog *b, GBytes *bytes, uint64_t samples);
const struct waiting_batch *backlog_head(const struct backlog *b); /* NULL if empty */
void backlog_pop(struct backlog *b);
void backlog_clear(struct backlog *b);

/* The file is a recording. Loading leaves it in place, since sending twice does no harm. */
int backlog_load(struct backlog *b, const char *path, struct error *err);
/* Removes the file if nothing waits. */
int backlog_save(const struct backlog *b, const char *path, struct error *err);
