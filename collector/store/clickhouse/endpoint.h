/* One ClickHouse server's HTTP interface. Thread-safe. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include "collector/store/clickhouse/wire.h"

/* What all of a store's servers share. */
struct ch_login {
	char *credentials, *ca_file; /* or NULL */
	char *database;
};

struct ch_endpoint {
	char *url;
	const struct ch_login *login;
	pthread_mutex_t lock;
	GPtrArray *idle; /* libcurl's handles, each with its connection */
};

/* Returns false to end the answer, which is no failure. */
typedef bool ch_row_fn(void *ctx, const struct field *row);

struct ch_statement {
	const char *sql;
	const char *settings;              /* each as "&name=value"; or NULL */
	bool outside;                      /* the store's database, which may not exist yet */
	bool is_once;                      /* must not run twice */
	int64_t deadline_ns;               /* monotonic */
	const atomic_bool *stop, *is_away; /* either ends it; each may be NULL */

	/* For an insert: rows, end to end. */
	const struct vector *const *pieces;
	size_t n_pieces;

	/* For a query. */
	const char *types;
	ch_row_fn *on_row;
	void *ctx;
	pthread_mutex_t *row_lock; /* is held for on_row; or NULL */
	size_t rows;               /* that were given so far */
};

void ch_endpoint_init(struct ch_endpoint *e, const char *url, const struct ch_login *login);
void ch_endpoint_clear(struct ch_endpoint *e);
/*
 * Fails with -EHOSTDOWN if the server cannot serve now, -EACCES for the credentials, -ETIME,
 * -E2BIG for too many groups, -ECANCELED, and -EAGAIN while another insert waits for its quorum.
 */
int ch_endpoint_run(struct ch_endpoint *e, struct ch_statement *st, struct error *err);
