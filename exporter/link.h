/* HTTP posts through libcurl's multi interface on a libuv loop, one at a time. */
#pragma once

#include <uv.h>

#include "exporter/destination.h"

struct link;

struct link_answer {
	long status;        /* HTTP's, or 0 if no answer came */
	int cause;          /* tells one kind of failure from another */
	const char *detail; /* the answer's start, or libcurl's reason; it holds no secret */
	const GString *body;
	int64_t retry_after_s;
	bool stalled;
	size_t collector; /* its place in the list */
	const char *peer; /* the address of the collector or the proxy; "" if it was not reached */
};

typedef void link_done_fn(void *ctx, const struct link_answer *answer);

/*
 * Posts to that route of the first collector in the list, and stays with one until it fails.
 * Borrows `to`, and refreshes its credentials before each upload.
 */
struct link *link_new(uv_loop_t *loop, struct destination *to, const char *route,
		      link_done_fn *on_done, void *ctx);
/* Has it post JSON and not batches, and keep this much of an answer. */
void link_use_json(struct link *l, size_t max_answer_bytes);
/* Takes a reference. postmark may be NULL. Gives up once nothing has moved for patience_ms. */
void link_post(struct link *l, GBytes *body, const char *postmark, uint64_t patience_ms);
/* Abandons any upload, and frees the link once the loop lets go of it. Not from on_done. */
void link_close(struct link *l);
