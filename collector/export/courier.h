/* A bounded queue of requests, and the thread that posts them to Pyroscope. Thread-safe. */
#pragma once

#include "base/error.h"

struct courier;

/* All but the url may be NULL. */
struct courier_opts {
	const char *url, *tenant, *user, *token_file, *ca_file;
};

/* Borrows the texts. */
int courier_start(const struct courier_opts *opts, struct courier **out, struct error *err);
/* A pyroscope_fn. It never waits: if the queue is full, the oldest go, and are counted. */
void courier_take(void *courier, GBytes *request, size_t unpacked_bytes);
void courier_describe(struct courier *c, GString *out);
void courier_stop(struct courier *c);
