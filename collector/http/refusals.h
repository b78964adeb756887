/* Why requests are turned away: the status of each reason, its count, and its lines in the log. */
#pragma once

#include <glib.h>
#include <stdatomic.h>
#include <stdint.h>

enum refusal {
	REFUSAL_NONE,
	REFUSAL_BAD_HTTP,
	REFUSAL_BAD_BATCH,
	REFUSAL_BAD_QUERY,
	REFUSAL_BAD_FILE,
	REFUSAL_TOKEN,
	REFUSAL_TOKEN_KIND,
	REFUSAL_CERTIFICATE,
	REFUSAL_ORIGIN,
	REFUSAL_ROUTE,
	REFUSAL_METHOD,
	REFUSAL_SLOW,
	REFUSAL_CONFLICT,
	REFUSAL_TOO_LARGE,
	REFUSAL_OTHER_HOST,
	REFUSAL_TOO_OLD,
	REFUSAL_QUOTA,
	REFUSAL_EMPTY_FILE,
	REFUSAL_NO_HOSTS,
	REFUSAL_RATE,
	REFUSAL_HEADERS,
	REFUSAL_QUERY_FAILED,
	REFUSAL_BUSY,
	REFUSAL_CROWDED,
	REFUSAL_STORAGE,
	REFUSAL_COUNT,
};

/* Starts as zeros. */
struct refusals {
	atomic_ullong counts[REFUSAL_COUNT];
	int64_t log_full_ns[REFUSAL_COUNT];
	uint64_t unlogged[REFUSAL_COUNT];
};

unsigned int refusal_status(enum refusal reason);
/* What Retry-After says; 0 for no such header. */
unsigned int refusal_retry_s(enum refusal reason);
/* From one thread only. */
void refusals_note(struct refusals *r, enum refusal reason, const char *client, const char *why);
/* Appends the counts for Prometheus. From any thread. */
void refusals_describe(const struct refusals *r, GString *out);
