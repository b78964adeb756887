#include "exporter/poller.h"

#include "base/fields.h"
#include "base/log.h"
#include "exporter/link.h"
#include "exporter/retry.h"

#define MAX_ANSWER_BYTES (8 << 20)
#define GRACE_SECONDS 10
/* Whatever answers at once each time must not have the agent spin. */
#define LEAST_GAP_MS 250
#define REFUSED_WAIT_SECONDS 30

struct poller {
	struct poller_opts opts;
	struct destination *to;
	struct link *link;
	uv_timer_t wake;
	GBytes *report;
	bool is_asking;
	uint64_t asked_ms;
	unsigned int failures;
	long told_status;
};

static void on_wake(uv_timer_t *timer)
{
	struct poller *p = timer->data;

	p->asked_ms = uv_now(timer->loop);
	link_post(p->link, p->report, NULL,
		  1000 * (uint64_t)(p->opts.hold_seconds + GRACE_SECONDS));
}

static void ask_after(struct poller *p, uint64_t wait_ms)
{
	uint64_t passed_ms = uv_now(p->wake.loop) - p->asked_ms;

	p->is_asking = true;
	uv_timer_start(&p->wake, on_wake, MAX(wait_ms, LEAST_GAP_MS - MIN(passed_ms, LEAST_GAP_MS)),
		       0);
}

/* Uploads meet the same outages, tokens and certificates, and already tell of those. */
static void tell_of_refusal(struct poller *p, const struct link_answer *a)
{
	if (a->status == p->told_status || a->status == 401 || a->status == 403)
		return;
	p->told_status = a->status;
	if (a->status == 404)
		log_info(
			"the collector has no route for pushed settings; keeping the present ones");
	else if (!retry_is_foreign(a->detail))
		log_warn("cannot ask the collector for settings: HTTP %ld %s", a->status,
			 a->detail);
}

static void on_done(void *ctx, const struct link_answer *a)
{
	struct poller *p = ctx;
	json_auto_t *answer =
		a->status == 200 ? json_loadb(a->body->str, a->body->len, 0, NULL) : NULL;
	json_t *layers = json_object_get(answer, "layers");
	bool is_passing =
		a->status == 0 || a->status == 408 || a->status == 429 || a->status >= 500;
	int64_t wait_s = a->retry_after_s;

	if (*text_at(answer, "tag")) {
		p->failures = 0;
		p->told_status = 0;
		p->is_asking = false;
		if (json_is_array(layers))
			p->opts.on_offer(p->opts.ctx, text_at(answer, "tag"), layers);
		else
			ask_after(p, 0);
		return;
	}
	if (!is_passing) {
		tell_of_refusal(p, a);
		wait_s = REFUSED_WAIT_SECONDS;
	}
	ask_after(p, retry_delay_ms(++p->failures, wait_s, g_random_double()));
}

static void link_to(struct poller *p, const struct destination *to)
{
	p->to = destination_copy(to);
	p->link = link_new(p->wake.loop, p->to, "v1/poll", on_done, p);
	link_use_json(p->link, MAX_ANSWER_BYTES);
}

struct poller *poller_start(const struct poller_opts *opts, uv_loop_t *loop,
			    const struct destination *to)
{
	struct poller *p = g_new0(struct poller, 1);

	p->opts = *opts;
	uv_timer_init(loop, &p->wake);
	p->wake.data = p;
	link_to(p, to);
	return p;
}

void poller_redirect(struct poller *p, const struct destination *to)
{
	link_close(p->link);
	destination_free(p->to);
	link_to(p, to);
	if (p->is_asking)
		ask_after(p, 0);
}

void poller_ask(struct poller *p, json_t *report)
{
	char *text = json_dumps(report, JSON_COMPACT);

	json_decref(report);
	g_bytes_unref(p->report);
	p->report = g_bytes_new_take(text, strlen(text));
	if (!p->is_asking)
		ask_after(p, 0);
}

void poller_stop(struct poller *p)
{
	link_close(p->link);
	uv_close((uv_handle_t *)&p->wake, NULL);
}

void poller_free(struct poller *p)
{
	if (!p)
		return;
	destination_free(p->to);
	g_bytes_unref(p->report);
	g_free(p);
}
