/*
 * The replicas of one shard, and statements on them. All collectors use the first replica that is
 * level with the rest, and write with a quorum of all that are. Thread-safe.
 */
#pragma once

#include <inttypes.h>

#include "collector/store/clickhouse/endpoint.h"
#include "collector/store/clickhouse/options.h"

enum standing {
	STANDING_AWAY,
	STANDING_CUT_OFF, /* from ZooKeeper, so it takes no insert and may be behind */
	STANDING_BEHIND,
	STANDING_LEVEL,
};

struct ch_replica {
	struct ch_endpoint endpoint;
	_Atomic enum standing standing;
	atomic_bool is_away;                 /* as that says; for statements to watch */
	atomic_bool is_prepared, is_current; /* the second is of its release */
	struct error why;                    /* it is away; under the shard's lock */
};

struct ch_shard {
	size_t number; /* from 0 */
	struct ch_replica replicas[CH_MAX_REPLICAS];
	size_t n_replicas;
	pthread_mutex_t lock;
};

void ch_shard_init(struct ch_shard *sh, size_t number, char *const *urls,
		   const struct ch_login *login);
void ch_shard_clear(struct ch_shard *sh);
/* Asks one replica how it stands, and logs a change. */
void ch_shard_probe(struct ch_shard *sh, struct ch_replica *r);
void ch_shard_mark_away(struct ch_shard *sh, struct ch_replica *r, const struct error *why);
/* Whether the best replica that answers may lack what was acknowledged. */
bool ch_shard_is_behind(const struct ch_shard *sh);

/*
 * Statements on one shard, for one thread. After a failure they do nothing, so that callers check
 * once, at the end. A statement that finds its replica away moves on to another.
 */
struct ch_session {
	struct ch_shard *shard;
	int64_t deadline_ns;
	const atomic_bool *stop; /* or NULL */
	const char *settings;    /* as a statement's */
	struct ch_replica *replica;
	bool is_pinned;            /* to that replica */
	bool outside;              /* as a statement's */
	pthread_mutex_t *row_lock; /* likewise */
	int rc;
	struct error why;
};

struct ch_session ch_begin(struct ch_shard *sh, int seconds, const atomic_bool *stop);
void ch_fail(struct ch_session *s, int rc, const char *fmt, ...) G_GNUC_PRINTF(3, 4);
int ch_end(const struct ch_session *s, struct error *err);

void ch_select(struct ch_session *s, const char *types, ch_row_fn *fn, void *ctx, const char *fmt,
	       ...) G_GNUC_PRINTF(5, 6);
/* The first row of a query that has n integers; zeros if there is none. */
void ch_integers(struct ch_session *s, int64_t *out, size_t n, const char *fmt, ...)
	G_GNUC_PRINTF(4, 5);
int64_t ch_integer(struct ch_session *s, const char *fmt, ...) G_GNUC_PRINTF(2, 3);
/* For ch_select(): these append the first field to a vector of uint64_t, or a GPtrArray. */
bool ch_take_number(void *vector, const struct field *row);
bool ch_take_text(void *array, const struct field *row);

void ch_exec(struct ch_session *s, const char *fmt, ...) G_GNUC_PRINTF(2, 3);
/* An INSERT .. SELECT, with the quorum. It may run twice, unless the session is pinned. */
void ch_write(struct ch_session *s, const char *fmt, ...) G_GNUC_PRINTF(2, 3);
/* Rows that have the columns, as one part; likewise. Does nothing without rows. */
void ch_insert(struct ch_session *s, const char *table_and_columns,
	       const struct vector *const *pieces, size_t n, bool with_quorum);
