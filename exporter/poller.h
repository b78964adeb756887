/* Asks a collector for settings, which answers once it has others. Loop thread only. */
#pragma once

#include <jansson.h>
#include <uv.h>

#include "exporter/destination.h"

struct poller;

struct poller_opts {
	int64_t hold_seconds; /* the longest that a collector takes to answer */
	/* Borrows both. The poller then rests until poller_ask(). */
	void (*on_offer)(void *ctx, const char *tag, json_t *layers);
	void *ctx;
};

/* Copies `to`. */
struct poller *poller_start(const struct poller_opts *opts, uv_loop_t *loop,
			    const struct destination *to);
/* Asks there from now on. Not from on_offer. */
void poller_redirect(struct poller *p, const struct destination *to);
/* Takes the report, and posts it until an offer comes. It replaces any earlier one. */
void poller_ask(struct poller *p, json_t *report);
/* Leaves the loop. Not from on_offer. */
void poller_stop(struct poller *p);
void poller_free(struct poller *p); /* once the loop has ended; accepts NULL */
