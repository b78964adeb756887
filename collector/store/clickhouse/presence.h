/* Which batches of some runs a store has, or has had, as words of 64 bits. */
#pragma once

#include "collector/store/clickhouse/shard.h"

/* These numbers are part of the store's format. */
enum whereabouts {
	BATCH_PROMISED, /* a migration has it */
	BATCH_EXPIRED,
	BATCH_STORED,
	WHEREABOUTS,
};

/* Over the table `batches`: the columns run, word and bits, and what to group them by. */
#define PRESENCE_WORDS                                                                             \
	"run, intDiv(sequence, 64) AS word, groupBitOr(bitShiftLeft(toUInt64(1), sequence %% 64))"
#define PRESENCE_GROUPS " GROUP BY run, word"

typedef struct presence Presence;

struct presence *presence_new(void);
void presence_free(struct presence *p);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Presence, presence_free)

/* Adds what a shard has of these runs, from the rows of `batches` where `condition` holds. */
void presence_read(struct presence *p, struct ch_session *s, const struct vector *runs,
		   const char *condition, const char *of_words);
void presence_add(struct presence *p, uint64_t run, int64_t sequence, enum whereabouts where);
/* Appends rows of the table `absent`, for all but the stored. */
void presence_put(const struct presence *p, int64_t kept_ns, struct vector *to);

bool presence_has(const struct presence *p, uint64_t run, int64_t sequence, enum whereabouts where);
/* How many from first to last are anywhere. */
int64_t presence_count(const struct presence *p, uint64_t run, int64_t first, int64_t last);
int64_t presence_count_expired(const struct presence *p, uint64_t run, int64_t first, int64_t last);
/* These give -1 if there is none. The first takes any whereabouts. */
int64_t presence_before(const struct presence *p, uint64_t run, int64_t sequence);
int64_t presence_last_expired(const struct presence *p, uint64_t run);
