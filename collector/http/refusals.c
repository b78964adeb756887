#include "collector/http/refusals.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/prometheus.h"
#include "collector/http/rate.h"

/* For each reason: ten lines at once, and then one a minute. */
static const struct rate log_rate = { MINUTE, 10 };

static const struct {
	const char *name;
	unsigned int status, retry_s;
	bool quiet; /* the asker's own slip, or no fault at all */
} reasons[REFUSAL_COUNT] = {
	[REFUSAL_BAD_HTTP] = { "bad_http", 400, .quiet = true },
	[REFUSAL_BAD_BATCH] = { "bad_batch", 400 },
	[REFUSAL_BAD_QUERY] = { "bad_query", 400, .quiet = true },
	[REFUSAL_BAD_FILE] = { "bad_file", 400, .quiet = true },
	[REFUSAL_TOKEN] = { "token", 401 },
	[REFUSAL_TOKEN_KIND] = { "token_kind", 403 },
	[REFUSAL_CERTIFICATE] = { "certificate", 403 },
	[REFUSAL_ORIGIN] = { "origin", 403 },
	[REFUSAL_ROUTE] = { "route", 404, .quiet = true },
	[REFUSAL_METHOD] = { "method", 405, .quiet = true },
	[REFUSAL_SLOW] = { "slow", 408 },
	[REFUSAL_CONFLICT] = { "conflict", 409, .quiet = true },
	[REFUSAL_TOO_LARGE] = { "too_large", 413 },
	[REFUSAL_OTHER_HOST] = { "other_host", 422 },
	[REFUSAL_TOO_OLD] = { "too_old", 422 },
	[REFUSAL_QUOTA] = { "quota", 422 },
	[REFUSAL_EMPTY_FILE] = { "empty_file", 422, .quiet = true },
	[REFUSAL_NO_HOSTS] = { "no_hosts", 422, .quiet = true },
	[REFUSAL_RATE] = { "rate", 429, 1 },
	[REFUSAL_HEADERS] = { "headers", 431 },
	[REFUSAL_QUERY_FAILED] = { "query_failed", 500 },
	[REFUSAL_BUSY] = { "busy", 503, 1 },
	[REFUSAL_CROWDED] = { "crowded", 503, 1 },
	[REFUSAL_STORAGE] = { "storage", 503, 2 },
};

unsigned int refusal_status(enum refusal reason)
{
	return reasons[reason].status;
}

unsigned int refusal_retry_s(enum refusal reason)
{
	return reasons[reason].retry_s;
}

void refusals_note(struct refusals *r, enum refusal reason, const char *client, const char *why)
{
	r->counts[reason]++;
	if (reasons[reason].quiet)
		return;
	if (!rate_take(log_rate, &r->log_full_ns[reason], monotonic_ns())) {
		r->unlogged[reason]++;
		return;
	}
	if (r->unlogged[reason])
		log_warn("refused %s: %s (and %" PRIu64 " more for the reason '%s')", client, why,
			 r->unlogged[reason], reasons[reason].name);
	else
		log_warn("refused %s: %s", client, why);
	r->unlogged[reason] = 0;
}

void refusals_describe(const struct refusals *r, GString *out)
{
	prometheus_declare(out, "refusals_total", "Requests and connections turned away.");
	for (int i = REFUSAL_NONE + 1; i < REFUSAL_COUNT; i++)
		prometheus_put(out, "refusals_total", LABELS("reason", reasons[i].name),
			       (double)r->counts[i]);
}
