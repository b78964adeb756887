/* Asks a collector for settings, which answers once it has others. Loop thread only. */
#pragma once

#include <jansson.h>
#include <uv.h>

#include "exporter/credentials.h"

struct poller;

/* Its strings must outlive the poller. */
struct poller_opts {
	const char *url; /* or several, with commas */
	struct credential_files files;
	int64_t hold_seconds; /* the longest that a collector takes to answer */
	/* Borrows both. The poller then rests until poller_ask(). */
	void (*on_offer)(void *ctx, const char *tag, json_t *layers);
	void *ctx;
};

int poller_open(const struct poller_opts *opts, struct poller **out, struct error *err);
void poller_start(struct poller *p, uv_loop_t *loop);
/* Takes the report, and posts it until an offer comes. It replaces any earlier one. */
void poller_ask(struct poller *p, json_t *report);
/* Leaves the loop. Not from on_offer. */
void poller_stop(struct poller *p);
void poller_free(struct poller *p); /* once the loop has ended; accepts NULL */
