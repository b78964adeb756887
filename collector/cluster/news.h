/* JSON messages from each collector to all others. Each is read once, and kept for some minutes at
 * least. */
#pragma once

#include <jansson.h>

#include "collector/store/clickhouse/shard.h"

/* For one thread at a time. */
struct news {
	uint64_t writer, serial;
	GHashTable *cursors; /* by writer */
};

typedef void news_fn(void *ctx, json_t *message, int64_t age_ns);

void news_init(struct news *n);
void news_clear(struct news *n);
/* It is never sent again later, when a petition in it could do harm. */
void news_post(struct news *n, struct ch_session *s, const json_t *message);
/* What others have posted since the last call, or in the last minutes; the oldest first. */
void news_read(struct news *n, struct ch_session *s, news_fn *fn, void *ctx);
void news_remove_old(struct ch_session *s);
