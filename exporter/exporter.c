#include "exporter/exporter.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "exporter/keeper.h"
#include "exporter/link.h"
#include "exporter/retry.h"

#define FINISH_MS 3000

struct exporter {
	struct exporter_opts opts;
	struct destination *to;
	size_t collector; /* that took the last batch */
	struct keeper *keeper;
	struct backlog *backlog; /* the keeper's */
	struct link *link;       /* NULL once it has finished */
	uv_timer_t wake, deadline;
	struct delivery delivery;
	GHashTable *causes; /* that were logged since the last success */
	bool finishing, warned_of_plain_text;

	/* Times are the loop's. */
	uint64_t retry_at_ms, pace_at_ms;
	bool asked_to_wait;
	uint64_t took_ms;    /* the last upload that was stored */
	unsigned int stalls; /* since then */

	/* Of the upload under way. */
	uint64_t started_ms;
	struct postmark postmark;
};

static void on_deadline(uv_timer_t *timer)
{
	struct exporter *e = timer->data;

	link_close(g_steal_pointer(&e->link));
	uv_close((uv_handle_t *)&e->wake, NULL);
	uv_close((uv_handle_t *)&e->deadline, NULL);
	e->opts.on_finished(e->opts.ctx);
}

static void post(struct exporter *e, struct parcel *p)
{
	e->backlog->in_flight = p;
	e->started_ms = uv_now(e->wake.loop);
	e->postmark = (struct postmark){ unix_ns(), e->backlog->parcels.length - 1 };
	ledger_stamp(keeper_ledger(e->keeper), &e->postmark);

	g_autofree char *postmark = postmark_format(&e->postmark);
	link_post(e->link, p->bytes, postmark, retry_patience_ms(e->stalls, e->took_ms));
}

static void on_wake(uv_timer_t *timer);

static void send_next(struct exporter *e)
{
	if (!e->link || e->backlog->in_flight)
		return;

	struct parcel *p = backlog_next(e->backlog);
	bool paced = p != e->backlog->fresh && !e->finishing;
	uint64_t due_ms = MAX(e->retry_at_ms, paced ? e->pace_at_ms : 0);
	uint64_t now_ms = uv_now(e->wake.loop);

	uv_timer_stop(&e->wake);
	if (!p) {
		if (e->finishing && !e->backlog->counts[PARCEL_SAVING])
			uv_timer_start(&e->deadline, on_deadline, 0, 0);
	} else if (due_ms > now_ms) {
		uv_timer_start(&e->wake, on_wake, due_ms - now_ms, 0);
	} else if (p->bytes) {
		post(e, p);
	} else {
		keeper_fetch(e->keeper, p);
	}
}

static void on_wake(uv_timer_t *timer)
{
	send_next(timer->data);
}

static void go_on(void *exporter)
{
	struct exporter *e = exporter;

	keeper_describe(e->keeper, &e->delivery);
	e->opts.on_change(e->opts.ctx, &e->delivery);
	send_next(e);
}

/* Whoever can ask for the agent's health sees the cause, so it has no body of an answer. */
static void count_failure(struct delivery *d, const struct link_answer *a)
{
	g_autofree char *cause =
		a->status ? g_strdup_printf("HTTP %ld", a->status) : text_printable(a->detail);

	d->failures++;
	if (!d->failing_since_ns)
		d->failing_since_ns = monotonic_ns();
	g_strlcpy(d->failure, cause, sizeof(d->failure));
}

static void note_stored(struct exporter *e, struct parcel *p, size_t collector)
{
	struct delivery *d = &e->delivery;

	if (collector != e->collector) {
		g_autofree char *url =
			g_uri_to_string_partial(e->to->uris->pdata[collector], G_URI_HIDE_USERINFO);

		log_info("batches now go to %s", url);
		e->collector = collector;
	} else if (g_hash_table_size(e->causes)) {
		log_info("the collector is taking batches again");
	}
	g_hash_table_remove_all(e->causes);
	d->delivered++;
	d->delivered_bytes += p->size;
	d->last_unix_ns = unix_ns();
	d->failing_since_ns = 0;
	e->took_ms = uv_now(e->wake.loop) - e->started_ms;
	e->stalls = 0;
	backlog_note_answer(e->backlog);
	keeper_release(e->keeper, p, &e->postmark);
}

static const char *remedy(const struct link_answer *a)
{
	if (a->status == 401 || a->status == 403)
		return "; check --token-file and --cert-file";
	if (a->status / 100 == 3)
		return "; redirects are not followed, so give --collector the new URL";
	if (a->status && a->status < 429 && retry_is_foreign(a->detail))
		return "; that is not a collector's answer, so check --collector and any proxy";
	return "";
}

static void retry_later(struct exporter *e, struct parcel *p, const struct link_answer *a,
			const char *what)
{
	bool first = g_hash_table_size(e->causes) == 0;
	bool busy = retry_outcome(a->status, a->detail) == OUTCOME_BUSY;
	bool hopeless = backlog_note_failure(e->backlog, p, busy);

	if (g_hash_table_add(e->causes, g_memdup2(&a->cause, sizeof(a->cause))))
		log_warn("%s: %s%s; keeping batches and retrying",
			 first ? "cannot deliver to the collector" : "delivery still fails", what,
			 remedy(a));
	e->stalls += a->stalled;
	e->asked_to_wait = a->retry_after_s > 0;
	e->retry_at_ms = uv_now(e->wake.loop) +
			 retry_delay_ms(e->backlog->streak, a->retry_after_s, g_random_double());
	if (hopeless)
		keeper_drop(e->keeper, p, DROP_UNDELIVERABLE, what);
}

static bool is_plain(GUri *uri)
{
	return strcmp(g_uri_get_scheme(uri), "http") == 0;
}

static void warn_of_plain_text(struct exporter *e, GUri *uri, const char *host)
{
	bool has_secret = e->to->credentials.token || g_uri_get_userinfo(uri);

	if (e->warned_of_plain_text || !has_secret || !is_plain(uri) ||
	    credentials_stay_local(host))
		return;
	log_warn("the %s travels to %s in plain text; give --collector an https URL",
		 e->to->credentials.token ? "token" : "password", host);
	e->warned_of_plain_text = true;
}

static void on_done(void *ctx, const struct link_answer *a)
{
	struct exporter *e = ctx;
	struct parcel *p = g_steal_pointer(&e->backlog->in_flight);
	enum outcome outcome = retry_outcome(a->status, a->detail);
	g_autofree char *what = a->status ? g_strdup_printf("HTTP %ld %s", a->status, a->detail)
					  : g_strdup(a->detail);

	/* Even the way to loopback may lead through a proxy. */
	if (*a->peer)
		warn_of_plain_text(e, e->to->uris->pdata[a->collector], a->peer);
	e->pace_at_ms = e->started_ms + retry_pace_ms(g_random_double());
	if (outcome != OUTCOME_STORED)
		count_failure(&e->delivery, a);
	if (outcome == OUTCOME_STORED) {
		note_stored(e, p, a->collector);
	} else if (outcome == OUTCOME_REFUSED) {
		backlog_note_answer(e->backlog);
		keeper_drop(e->keeper, p, DROP_REFUSED, g_strchomp(what));
	} else {
		retry_later(e, p, a, g_strchomp(what));
	}
	go_on(e);
}

static void on_drop(void *ctx, uint64_t batches, uint64_t samples)
{
	const struct exporter *e = ctx;

	e->opts.on_drop(e->opts.ctx, batches, samples);
}

int exporter_open(const struct exporter_opts *opts, struct exporter **out, struct error *err)
{
	struct exporter *e = g_new0(struct exporter, 1);
	struct keeper_opts keeping = { opts->state_dir, opts->max_bytes, opts->max_memory_bytes,
				       on_drop,         go_on,           e };

	e->opts = *opts;
	e->causes = g_hash_table_new_full(g_int_hash, g_int_equal, g_free, NULL);

	int rc = keeper_open(&keeping, &e->keeper, err);

	if (rc < 0) {
		exporter_free(e);
		return rc;
	}
	e->backlog = keeper_backlog(e->keeper);
	*out = e;
	return 0;
}

static void link_to(struct exporter *e, uv_loop_t *loop, const struct destination *to)
{
	const struct credential_files *files = &to->credentials.files;
	bool has_plain = false;

	e->to = destination_copy(to);
	for (guint i = 0; i < e->to->uris->len; i++) {
		warn_of_plain_text(e, e->to->uris->pdata[i], g_uri_get_host(e->to->uris->pdata[i]));
		has_plain |= is_plain(e->to->uris->pdata[i]);
	}
	if (has_plain && (files->ca || files->cert))
		log_warn("an http URL uses no certificates; give --collector an https URL");
	if (has_plain && g_getenv("HTTP_PROXY") && !g_getenv("http_proxy"))
		log_info(
			"HTTP_PROXY is ignored, as curl ignores it; set http_proxy to use a proxy");
	e->link = link_new(loop, e->to, "v1/batches", on_done, e);
}

void exporter_start(struct exporter *e, uv_loop_t *loop, const struct destination *to)
{
	link_to(e, loop, to);
	uv_timer_init(loop, &e->wake);
	uv_timer_init(loop, &e->deadline);
	e->wake.data = e->deadline.data = e;
	uv_update_time(loop);
	keeper_start(e->keeper, loop);
	go_on(e);
}

void exporter_redirect(struct exporter *e, const struct destination *to)
{
	if (destination_is_same(e->to, to))
		return;
	link_close(e->link);
	destination_free(e->to);
	g_hash_table_remove_all(e->causes);
	e->backlog->in_flight = NULL;
	e->collector = e->retry_at_ms = 0;
	e->warned_of_plain_text = false;
	link_to(e, e->wake.loop, to);
	go_on(e);
}

void exporter_send(struct exporter *e, const struct batch_id *id, GBytes *batch, uint64_t samples,
		   uint64_t reports)
{
	keeper_add(e->keeper, id, batch, samples, reports);
	go_on(e);
}

void exporter_finish(struct exporter *e)
{
	bool would_lose = !e->opts.state_dir || e->backlog->counts[PARCEL_MEMORY];

	e->finishing = true;
	uv_timer_start(&e->deadline, on_deadline, FINISH_MS, 0);
	if (would_lose || !e->asked_to_wait)
		e->retry_at_ms = 0;
	send_next(e);
}

int exporter_sum_up(const struct exporter *e, struct error *err)
{
	return keeper_sum_up(e->keeper, err);
}

void exporter_free(struct exporter *e)
{
	if (!e)
		return;
	keeper_free(e->keeper);
	destination_free(e->to);
	g_hash_table_unref(e->causes);
	g_free(e);
}
