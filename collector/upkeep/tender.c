#include "collector/upkeep/tender.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/prometheus.h"
#include "base/ticker.h"

#define IDLE_MS 1000
/* Locks are not fair, so without it a long job could keep batches out. */
#define BREATH_MS 2

struct tender {
	struct store *store;
	struct retention retention;
	struct ticker *ticker;
	int64_t last_ns, quiet_until_ns;
	atomic_ullong failures;
};

static int tend(void *tender)
{
	struct tender *t = tender;
	int64_t now_ns = monotonic_ns();
	struct tending tending = { unix_ns(), now_ns - t->last_ns, t->retention };
	struct error err;
	bool more = false;
	int rc = t->store->ops->tend(t->store, &tending, &more, &err);
	bool failed = rc < 0 && rc != -ECANCELED;

	t->last_ns = now_ns;
	t->failures += failed;
	if (failed && now_ns >= t->quiet_until_ns) {
		log_warn("%s; trying again", err.text);
		t->quiet_until_ns = now_ns + MINUTE;
	}
	return more ? BREATH_MS : IDLE_MS;
}

int tender_start(struct store *store, struct retention retention, struct tender **out,
		 struct error *err)
{
	g_autofree struct tender *t = g_new(struct tender, 1);

	*t = (struct tender){ store, retention, .last_ns = monotonic_ns() };

	int rc = ticker_start("tender", tend, t, IDLE_MS, &t->ticker, err);

	if (rc == 0)
		*out = g_steal_pointer(&t);
	return rc;
}

void tender_describe(const struct tender *t, GString *out)
{
	struct store_status status = t->store->ops->status(t->store);

	prometheus_put_one(out, "store_bytes", "The size of what the store holds.",
			   (double)status.bytes);
	if (t->retention.max_bytes != INT64_MAX)
		prometheus_put_one(out, "store_limit_bytes", "The size past which the oldest goes.",
				   (double)t->retention.max_bytes);
	prometheus_put_one(out, "rollup_pending_batches", "Batches that are in no roll-up yet.",
			   (double)status.unrolled);
	prometheus_put_one(out, "expired_batches_total", "Batches removed for age or size.",
			   (double)status.expired);
	prometheus_put_one(out, "upkeep_failures_total", "Failed tries to roll up or remove data.",
			   (double)t->failures);
}

void tender_stop(struct tender *t)
{
	ticker_stop(t->ticker);
	g_free(t);
}
