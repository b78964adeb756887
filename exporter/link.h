/* HTTP uploads through libcurl's multi interface on a libuv loop, one at a time. */
#pragma once

#include <uv.h>

#include "base/error.h"

struct link;

/* status is HTTP's, or 0 if no answer came. detail is the answer's start, or libcurl's reason. */
typedef void link_done_fn(void *ctx, long status, const char *detail);

int link_open(uv_loop_t *loop, const char *url, link_done_fn *on_done, void *ctx, struct link **out,
	      struct error *err);
/* body must last until on_done, or link_close(). */
void link_post(struct link *l, GBytes *body);
/* Abandons any upload, and frees the link once the loop lets go of it. Not from on_done. */
void link_close(struct link *l);
