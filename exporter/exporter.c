#include "exporter/exporter.h"

#include <stdbool.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/folder.h"
#include "base/log.h"
#include "base/text.h"
#include "exporter/backlog.h"
#include "exporter/link.h"
#include "exporter/retry.h"

#define FINISH_MS 3000

struct exporter {
	struct exporter_opts opts;
	struct link *link;
	struct backlog backlog;
	char *unsent_path; /* or NULL */
	int state_fd;      /* holds the lock on state_dir */
	uv_timer_t retry, deadline;
	struct delivery delivery;
	unsigned int failures; /* in a row */
	bool sending, finishing, warned_full;
};

static void on_deadline(uv_timer_t *timer)
{
	struct exporter *e = timer->data;

	link_close(e->link);
	uv_close((uv_handle_t *)&e->retry, NULL);
	uv_close((uv_handle_t *)&e->deadline, NULL);
	e->opts.on_finished(e->opts.ctx);
}

static void tell_change(struct exporter *e)
{
	e->delivery.waiting = e->backlog.batches.length;
	e->opts.on_change(e->opts.ctx, &e->delivery);
}

/* Whoever can ask for the agent's health sees the cause, so it has no body of an answer. */
static void count_failure(struct delivery *d, long status, const char *detail)
{
	g_autofree char *cause =
		status ? g_strdup_printf("HTTP %ld", status) : text_printable(detail);

	d->failures++;
	if (!d->failing_since_ns)
		d->failing_since_ns = monotonic_ns();
	g_strlcpy(d->failure, cause, sizeof(d->failure));
}

static void count_delivery(struct delivery *d, GBytes *batch)
{
	d->delivered++;
	d->delivered_bytes += g_bytes_get_size(batch);
	d->last_unix_ns = unix_ns();
	d->failing_since_ns = 0;
}

static void drop(struct exporter *e, uint64_t samples)
{
	e->delivery.dropped++;
	e->opts.on_drop(e->opts.ctx, samples);
}

static void send_next(struct exporter *e)
{
	const struct waiting_batch *head = backlog_head(&e->backlog);

	if (e->sending || uv_is_active((uv_handle_t *)&e->retry))
		return;
	e->sending = head != NULL;
	if (head)
		link_post(e->link, head->bytes);
	else if (e->finishing)
		uv_timer_start(&e->deadline, on_deadline, 0, 0);
}

static void on_retry(uv_timer_t *timer)
{
	send_next(timer->data);
}

static void retry_later(struct exporter *e, long status, const char *detail)
{
	if (e->failures++ == 0) {
		g_autofree char *answer = status ? g_strdup_printf("HTTP %ld ", status) : NULL;

		log_warn("cannot deliver to the collector: %s%s; keeping batches and retrying",
			 answer ? answer : "", detail);
	}
	uv_timer_start(&e->retry, on_retry, retry_delay_ms(e->failures, g_random_double()), 0);
}

static void on_done(void *ctx, long status, const char *detail)
{
	struct exporter *e = ctx;
	enum outcome outcome = retry_outcome(status);

	e->sending = false;
	if (outcome == OUTCOME_STORED)
		count_delivery(&e->delivery, backlog_head(&e->backlog)->bytes);
	else
		count_failure(&e->delivery, status, detail);
	if (outcome == OUTCOME_RETRY) {
		retry_later(e, status, detail);
		tell_change(e);
		return;
	}
	if (outcome == OUTCOME_REFUSED) {
		log_warn("the collector refused a batch, which is lost: HTTP %ld %s", status,
			 detail);
		drop(e, backlog_head(&e->backlog)->samples);
	} else if (e->failures) {
		log_info("the collector is taking batches again");
	}
	e->failures = 0;
	e->warned_full = false;
	backlog_pop(&e->backlog);
	tell_change(e);
	send_next(e);
}

static void on_overflow(void *ctx, uint64_t samples)
{
	struct exporter *e = ctx;

	if (!e->warned_full && e->backlog.bytes > e->backlog.max_bytes) {
		log_warn("%zu MiB of batches are waiting; dropping the oldest",
			 e->backlog.max_bytes >> 20);
		e->warned_full = true;
	}
	drop(e, samples);
}

static int open_state(struct exporter *e, const char *dir, struct error *err)
{
	int rc = folder_claim(dir, "agent", "--state-dir", &e->state_fd, err);

	if (rc < 0)
		return rc;
	e->unsent_path = g_build_filename(dir, "unsent.sacc", NULL);
	return backlog_load(&e->backlog, e->unsent_path, err);
}

int exporter_open(const struct exporter_opts *opts, uv_loop_t *loop, struct exporter **out,
		  struct error *err)
{
	struct exporter *e = g_new0(struct exporter, 1);
	g_autofree char *url = g_build_path("/", opts->url, "v1/batches", NULL);

	e->opts = *opts;
	e->state_fd = -1;
	e->backlog = (struct backlog){ .max_bytes = opts->max_bytes, on_overflow, e };

	int rc = opts->state_dir ? open_state(e, opts->state_dir, err) : 0;
	if (rc == 0)
		rc = link_open(loop, url, on_done, e, &e->link, err);
	if (rc < 0) {
		exporter_free(e);
		return rc;
	}
	uv_timer_init(loop, &e->retry);
	uv_timer_init(loop, &e->deadline);
	e->retry.data = e->deadline.data = e;
	tell_change(e);
	send_next(e);
	*out = e;
	return 0;
}

void exporter_send(struct exporter *e, GBytes *batch, uint64_t samples)
{
	backlog_push(&e->backlog, batch, samples);
	tell_change(e);
	send_next(e);
}

void exporter_finish(struct exporter *e)
{
	e->finishing = true;
	uv_timer_start(&e->deadline, on_deadline, FINISH_MS, 0);
	uv_timer_stop(&e->retry);
	send_next(e);
}

int exporter_save(struct exporter *e, struct error *err)
{
	unsigned int waiting = e->backlog.batches.length;
	int rc = e->unsent_path ? backlog_save(&e->backlog, e->unsent_path, err) : 0;

	if (rc < 0)
		return error_wrap(err, rc, "lost %u unsent batches", waiting);
	if (waiting && e->unsent_path)
		log_info("kept %u unsent batches in %s", waiting, e->unsent_path);
	else if (waiting)
		log_warn("lost %u unsent batches; --state-dir would have kept them", waiting);
	return 0;
}

void exporter_free(struct exporter *e)
{
	if (!e)
		return;
	backlog_clear(&e->backlog);
	close_fd(&e->state_fd);
	g_free(e->unsent_path);
	g_free(e);
}
