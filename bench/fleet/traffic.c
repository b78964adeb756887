#include "bench/fleet/traffic.h"

#include <string.h>

#include "base/log.h"
#include "batch/codec.h"
#include "bench/fleet/dice.h"
#include "bench/fleet/upload.h"

/* A store that gathers batches holds each upload for a while. */
#define SENDERS 256
/* One batch in so many. */
#define RESTART_ODDS 2000
#define DROP_ODDS 5000
#define LATE_ODDS 500
#define REPEAT_ODDS 500
#define MOST_LATE_TURNS 60

struct parcel {
	GBytes *bytes;
	uint32_t samples, events, functions, frames;
};

struct agent {
	/* Under the traffic's draw_lock. */
	uint64_t run, sequence;

	GMutex lock;
	CURL *curl;
	struct postmark postmark;
	struct parcel late;
	int64_t late_until_ns;
};

struct totals {
	json_int_t batches, samples, events, bytes, functions, frames; /* acknowledged, once each */
	json_int_t late, dropped, repeated, repeats_stored, refused, pushed_back, unanswered;
	json_int_t newest_ns;
};

struct sender {
	struct traffic *traffic;
	GThread *thread;
	_Atomic int64_t end_ns; /* of the batch that it is at */
};

struct traffic {
	const struct drawer *drawer;
	struct agent *agents;
	struct sender senders[SENDERS];
	uint32_t n_senders;
	int stopping;

	GMutex draw_lock;
	int64_t turn; /* counted from 1970, so that a later run can go on with the same fleet */

	GMutex lock;
	struct totals totals;
	GArray *latencies; /* double, in seconds */
};

static int64_t end_of(const struct traffic *t, int64_t turn)
{
	int64_t hosts = t->drawer->layout->n_hosts;

	return turn / hosts * INTERVAL_NS + turn % hosts * INTERVAL_NS / hosts;
}

static json_int_t count(struct traffic *t, json_int_t *total)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&t->lock);

	return ++*total;
}

/* Tries until there is a verdict. */
static struct receipt deliver(struct traffic *t, struct agent *a, GBytes *bytes, int64_t end_ns)
{
	for (;;) {
		a->postmark.sent_unix_ns = unix_ns();
		a->postmark.waiting =
			(uint64_t)(MAX(unix_ns() - end_ns, 0) / INTERVAL_NS) + !!a->late.bytes;

		struct receipt r = upload(a->curl, bytes, &a->postmark);
		bool busy = r.status == 429 || r.status == 503;

		if (r.status == 200) {
			a->postmark.n_drops = 0;
			return r;
		}
		if (!busy && r.status && r.status != 408 && r.status < 500) {
			if (count(t, &t->totals.refused) == 1)
				log_warn("a batch was refused with %ld: %s", r.status, r.text);
			return r;
		}
		if (count(t, busy ? &t->totals.pushed_back : &t->totals.unanswered) == 1)
			log_warn("a batch has to be sent again, after %ld: %s", r.status, r.text);
		g_usleep((gulong)MAX(r.retry_after_s, 1) * G_USEC_PER_SEC);
	}
}

/* Latency runs from when the batch was due, so it includes waiting for a sender, and retries. */
static void send_parcel(struct traffic *t, struct agent *a, const struct parcel *p, int64_t end_ns)
{
	if (deliver(t, a, p->bytes, end_ns).status != 200)
		return;

	double latency = (double)(unix_ns() - end_ns) / SECOND;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&t->lock);

	t->totals.batches++;
	t->totals.samples += p->samples;
	t->totals.events += p->events;
	t->totals.functions += p->functions;
	t->totals.frames += p->frames;
	t->totals.bytes += (json_int_t)g_bytes_get_size(p->bytes);
	t->totals.newest_ns = MAX(t->totals.newest_ns, end_ns);
	g_array_append_val(t->latencies, latency);
}

static void drop(struct traffic *t, struct agent *a, const struct batch *b)
{
	struct drop *d = &a->postmark.drops[a->postmark.n_drops++];

	*d = (struct drop){ .first = b->sequence, .last = b->sequence, .reason = "spool_full" };
	memcpy(d->run_id, b->run_id, sizeof(d->run_id));
	count(t, &t->totals.dropped);
}

/* Most batches are sent once and on time. */
static void dispatch(struct traffic *t, struct agent *a, const struct batch *b, GBytes *bytes)
{
	struct parcel p = { bytes, b->samples->len, b->events->len, b->functions->len,
			    b->nodes->len };
	int64_t end_ns = b->start_unix_ns + b->duration_ns;
	uint64_t dice = (uint64_t)end_ns;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&a->lock);

	if (roll_below(&dice, DROP_ODDS) == 0 && a->postmark.n_drops < POSTMARK_MAX_DROPS) {
		drop(t, a, b);
		return;
	}
	if (roll_below(&dice, LATE_ODDS) == 0 && !a->late.bytes) {
		a->late = p;
		a->late_until_ns = end_ns + INTERVAL_NS * roll_below(&dice, MOST_LATE_TURNS);
		g_bytes_ref(bytes);
		return;
	}
	send_parcel(t, a, &p, end_ns);
	if (roll_below(&dice, REPEAT_ODDS) == 0) {
		struct receipt r = deliver(t, a, bytes, end_ns);

		count(t, &t->totals.repeated);
		if (r.status == 200 && !r.duplicate)
			count(t, &t->totals.repeats_stored);
	}
	if (a->late.bytes && end_ns >= a->late_until_ns) {
		p = a->late;
		a->late.bytes = NULL;
		send_parcel(t, a, &p, end_ns);
		count(t, &t->totals.late);
		g_bytes_unref(p.bytes);
	}
}

static struct batch *next_batch(struct traffic *t, struct agent **agent)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&t->draw_lock);
	const struct layout *l = t->drawer->layout;
	const struct host *h = &l->hosts[t->turn % l->n_hosts];
	struct agent *a = *agent = &t->agents[h - l->hosts];
	struct batch *b = draw_batch(t->drawer, h, end_of(t, t->turn) - INTERVAL_NS);
	uint64_t luck = mix(h->seed, (uint64_t)t->turn++);

	if (!a->run || luck % RESTART_ODDS == 0) {
		a->run = luck;
		a->sequence = 0;
	}
	memcpy(b->run_id, (uint64_t[]){ a->run, mix(a->run, 0) }, sizeof(b->run_id));
	b->sequence = a->sequence++;
	return b;
}

static void *run_sender(void *sender)
{
	struct sender *s = sender;
	struct traffic *t = s->traffic;

	while (!g_atomic_int_get(&t->stopping)) {
		struct agent *a;
		g_autoptr(Batch) b = next_batch(t, &a);
		g_autoptr(GBytes) bytes = NULL;
		struct error err;

		s->end_ns = b->start_unix_ns + b->duration_ns;
		if (batch_encode(b, &bytes, &err) < 0)
			g_error("%s", err.text);
		g_usleep((gulong)(MAX(s->end_ns - unix_ns(), 0) / US));
		dispatch(t, a, b, bytes);
	}
	return NULL;
}

struct traffic *traffic_start(const struct drawer *d, const char *url, int64_t since_unix_ns)
{
	struct traffic *t = g_new0(struct traffic, 1);
	uint32_t hosts = d->layout->n_hosts;

	t->drawer = d;
	t->latencies = ARRAY_OF(double);
	t->totals.newest_ns = since_unix_ns;
	t->agents = g_new0(struct agent, hosts);
	for (uint32_t i = 0; i < hosts; i++)
		t->agents[i].curl = upload_open(url);
	t->turn = since_unix_ns / INTERVAL_NS * hosts;
	while (end_of(t, t->turn) < since_unix_ns)
		t->turn++;
	t->n_senders = MIN(SENDERS, hosts);
	for (struct sender *s = t->senders; s < t->senders + t->n_senders; s++) {
		s->traffic = t;
		s->end_ns = since_unix_ns;
		s->thread = g_thread_new("sender", run_sender, s);
	}
	return t;
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

static json_t *quantile(const GArray *sorted, double q)
{
	if (sorted->len == 0)
		return json_null();
	return json_real(g_array_index(sorted, double, (guint)(q * sorted->len)));
}

json_t *traffic_state(struct traffic *t)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&t->lock);
	json_t *state = json_object();
	int64_t oldest_ns = INT64_MAX;

	for (uint32_t i = 0; i < t->n_senders; i++) {
		int64_t end_ns = t->senders[i].end_ns;

		oldest_ns = MIN(oldest_ns, end_ns);
	}
	json_object_set_new(state, "oldest_unsent_ns", json_integer(oldest_ns));

#define PUT(total) json_object_set_new(state, #total, json_integer(t->totals.total))
	PUT(batches), PUT(samples), PUT(events), PUT(bytes), PUT(functions), PUT(frames);
	PUT(late), PUT(dropped), PUT(repeated), PUT(repeats_stored), PUT(refused);
	PUT(pushed_back), PUT(unanswered), PUT(newest_ns);
	g_array_sort(t->latencies, by_value);
	json_object_set_new(state, "latency_median", quantile(t->latencies, 0.5));
	json_object_set_new(state, "latency_p99", quantile(t->latencies, 0.99));
	g_array_set_size(t->latencies, 0);
	return state;
}

json_t *traffic_stop(struct traffic *t)
{
	g_atomic_int_set(&t->stopping, 1);
	for (uint32_t i = 0; i < t->n_senders; i++)
		g_thread_join(t->senders[i].thread);

	json_t *state = traffic_state(t);

	for (uint32_t i = 0; i < t->drawer->layout->n_hosts; i++) {
		curl_easy_cleanup(t->agents[i].curl);
		g_bytes_unref(t->agents[i].late.bytes);
	}
	g_array_unref(t->latencies);
	g_free(t->agents);
	g_free(t);
	return state;
}
