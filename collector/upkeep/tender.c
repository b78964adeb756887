#include "collector/upkeep/tender.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/prometheus.h"

#define IDLE_MS 1000
/* Locks are not fair, so without it a long job could keep batches out. */
#define BREATH_MS 2

struct tender {
	struct store *store;
	struct retention retention;
	pthread_t thread;
	int stop_fd;
	atomic_ullong failures;
};

static void *run(void *tender)
{
	struct tender *t = tender;
	struct pollfd stop = { t->stop_fd, POLLIN };
	int64_t last_ns = monotonic_ns(), quiet_until_ns = 0;
	bool more = false;

	while (poll(&stop, 1, more ? BREATH_MS : IDLE_MS) <= 0) {
		int64_t now_ns = monotonic_ns();
		struct tending tending = { unix_ns(), now_ns - last_ns, t->retention };
		struct error err;
		int rc = t->store->ops->tend(t->store, &tending, &more, &err);

		last_ns = now_ns;
		if (rc == 0 || rc == -ECANCELED)
			continue;
		t->failures++;
		if (now_ns >= quiet_until_ns) {
			log_warn("%s; trying again", err.text);
			quiet_until_ns = now_ns + MINUTE;
		}
	}
	return NULL;
}

int tender_start(struct store *store, struct retention retention, struct tender **out,
		 struct error *err)
{
	g_autofree struct tender *t = g_new(struct tender, 1);
	AUTO_CLOSE int stop_fd = eventfd(0, EFD_CLOEXEC);

	*t = (struct tender){ store, retention, .stop_fd = stop_fd };
	if (stop_fd < 0 || (errno = pthread_create(&t->thread, NULL, run, t)))
		return error_sys(err, "cannot start a thread");
	pthread_setname_np(t->thread, "tender");
	take_fd(&stop_fd);
	*out = g_steal_pointer(&t);
	return 0;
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
	eventfd_write(t->stop_fd, 1);
	pthread_join(t->thread, NULL);
	close(t->stop_fd);
	g_free(t);
}
