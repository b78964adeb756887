/* Taking uploads. Those that come for a shard within one pause go in as one shipment. */
#include <semaphore.h>

#include "base/lock.h"
#include "collector/store/admission.h"
#include "collector/store/clickhouse/shipment.h"

/* Of the batches that wait or are on their way, with their rows. */
#define MAX_WAITING_BYTES (512 << 20)
/* A shipment of this size waits no longer. */
#define FULL_BYTES (48 << 20)
#define MAX_HOSTS 1000000

struct job {
	struct ch_parcel parcel;
	size_t bytes;
	bool *duplicate;
	struct error *err;
	int rc;
	struct quota charged;
	sem_t done;
};

struct ch_intake {
	struct ch_member *member;
	struct ticker *ticker;

	/* Under the store's lock. */
	GPtrArray *jobs;
	size_t bytes;

	/* The thread's. */
	int64_t due_ns, hour, hour_began_ns;
	GHashTable *spending;
	GHashTable *intervals; /* a host to its last, in nanoseconds */
};

static void note_receipt(struct ch_intake *in, struct shipment *s, const struct ch_parcel *p)
{
	const struct postmark *mark = p->receipt.postmark;
	const char *host = batch_host(p->batch);
	int64_t last_ns = (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(in->intervals, host));
	/* One batch that was closed early says little about when the next is due. */
	struct contact contact = { host,
				   p->receipt.received_ns,
				   MAX(p->batch->duration_ns, last_ns * 3 / 4),
				   mark->sent_unix_ns != 0,
				   mark->sent_unix_ns - p->receipt.received_ns,
				   (int64_t)mark->waiting };

	if (g_hash_table_size(in->intervals) >= MAX_HOSTS)
		g_hash_table_remove_all(in->intervals);
	g_hash_table_insert(in->intervals, g_strdup(host), GSIZE_TO_POINTER(contact.interval_ns));
	shipment_add_contact(s, &contact, p->labels, s->books.clock_ns);
	for (unsigned int i = 0; i < mark->n_drops; i++)
		shipment_add_drop(s, &mark->drops[i], host, contact.postmarked, contact.heard_ns,
				  s->books.clock_ns);
}

static bool is_there(const struct presence *found, const struct ch_parcel *p,
		     enum whereabouts where)
{
	return presence_has(found, p->run, (int64_t)p->batch->sequence, where);
}

static void admit(struct ch_intake *in, struct shipment *s, struct job *j, struct presence *found)
{
	struct ch_parcel *p = &j->parcel;
	const struct batch *b = p->batch;
	const struct postmark *mark = p->receipt.postmark;
	bool is_old = b->start_unix_ns + b->duration_ns <= s->books.detail_since_ns;
	struct drop refusal;

	*j->duplicate = is_there(found, p, BATCH_STORED) ||
			(!is_old &&
			 (is_there(found, p, BATCH_EXPIRED) || is_there(found, p, BATCH_PROMISED)));
	if (mark)
		note_receipt(in, s, p);
	if (*j->duplicate)
		return;
	if (mark && (j->rc = admission_check(
			     b, s->books.detail_since_ns, spending_of(in->spending, batch_host(b)),
			     &in->member->store->store.quota, &refusal, j->err)) < 0) {
		shipment_add_drop(s, &refusal, batch_host(b), mark->sent_unix_ns != 0,
				  p->receipt.received_ns, s->books.clock_ns);
		return;
	}
	j->charged = shipment_add(s, p, s->books.clock_ns);
	spending_add(in->spending, batch_host(b), j->charged, 1);
	presence_add(found, p->run, (int64_t)b->sequence, BATCH_STORED);
}

/* An insert that failed may have left a batch on one replica, which is not yet to have it safe. */
static void check_copies(struct shipment *s, const GPtrArray *jobs, const struct presence *found)
{
	struct ch_shard *sh = &s->member->shard;
	g_autoptr(GPtrArray) stored = g_ptr_array_new();

	/* A job starts with its parcel. */
	for (guint i = 0; i < jobs->len; i++)
		if (is_there(found, jobs->pdata[i], BATCH_STORED))
			g_ptr_array_add(stored, jobs->pdata[i]);
	for (struct ch_replica *r = sh->replicas; r < sh->replicas + sh->n_replicas; r++) {
		if (r == s->session.replica || r->standing != STANDING_LEVEL)
			continue;

		struct ch_session other = ch_begin(sh, PAPER_SECONDS, NULL);
		g_autoptr(Presence) there = presence_new();

		other.replica = r;
		other.is_pinned = true;
		shipment_look_up(&other, stored, there);
		for (guint i = 0; i < stored->len; i++) {
			struct job *j = stored->pdata[i];

			if (!is_there(there, &j->parcel, BATCH_STORED))
				j->rc = error_set(
					j->err, -EBUSY,
					"the batch is stored, but not yet on %s; try again",
					r->endpoint.url);
		}
	}
}

static void ship(struct ch_intake *in, const GPtrArray *jobs)
{
	g_autoptr(Presence) found = presence_new();
	struct shipment s;
	struct error why;

	shipment_begin(&s, in->member);
	/* That clock stands still while the judge is away. */
	if (s.session.rc == 0 &&
	    (in->hour != s.books.clock_ns / HOUR || monotonic_ns() - in->hour_began_ns >= HOUR)) {
		in->hour_began_ns = monotonic_ns();
		in->hour = s.books.clock_ns / HOUR;
		g_hash_table_remove_all(in->spending);
	}
	shipment_look_up(&s.session, jobs, found);
	check_copies(&s, jobs, found);
	for (guint i = 0; s.session.rc == 0 && i < jobs->len; i++)
		admit(in, &s, jobs->pdata[i], found);

	int rc = shipment_end(&s, &why);

	for (guint i = 0; i < jobs->len; i++) {
		struct job *j = jobs->pdata[i];

		if (rc < 0) {
			spending_add(in->spending, batch_host(j->parcel.batch), j->charged, -1);
			j->rc = error_set(j->err, rc, "cannot store the batch: %s", why.text);
		}
		sem_post(&j->done);
	}
}

/* NULL if it is not time yet, and then how long to wait. */
static GPtrArray *take_jobs(struct ch_intake *in, int *pause_ms)
{
	LOCKED(&in->member->store->lock);
	GPtrArray *jobs = in->jobs;
	int64_t now_ns = monotonic_ns();

	*pause_ms = jobs->len ? (int)((in->due_ns - now_ns) / MS) + 1 : -1;
	if (!jobs->len || (now_ns < in->due_ns && in->bytes < FULL_BYTES))
		return NULL;
	in->due_ns = now_ns + in->member->store->pace_ns;
	in->jobs = g_ptr_array_new();
	in->bytes = 0;
	return jobs;
}

static int ship_when_due(void *intake)
{
	int pause_ms;
	g_autoptr(GPtrArray) jobs = take_jobs(intake, &pause_ms);

	if (jobs)
		ship(intake, jobs);
	return jobs ? 0 : pause_ms;
}

int ch_intake_start(struct ch_member *m, struct error *err)
{
	struct ch_intake *in = m->intake = g_new(struct ch_intake, 1);

	*in = (struct ch_intake){
		m,
		.jobs = g_ptr_array_new(),
		.spending = spending_new(),
		.intervals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	return ticker_start("inserts", ship_when_due, in, -1, &in->ticker, err);
}

void ch_intake_stop(struct ch_intake *in)
{
	if (!in)
		return;
	ticker_stop(in->ticker);
	g_ptr_array_unref(in->jobs);
	g_hash_table_unref(in->spending);
	g_hash_table_unref(in->intervals);
	g_free(in);
}

static bool hand_in(struct ch_intake *in, struct job *j)
{
	struct ch_store *store = in->member->store;
	LOCKED(&store->lock);

	if (store->waiting_bytes && store->waiting_bytes + j->bytes > MAX_WAITING_BYTES)
		return false;
	store->waiting_bytes += j->bytes;
	in->bytes += j->bytes;
	g_ptr_array_add(in->jobs, j);
	if (in->jobs->len == 1 || in->bytes >= FULL_BYTES)
		ticker_wake(in->ticker);
	return true;
}

static int wait_for_turn(struct ch_store *store, struct job *j)
{
	const struct batch *b = j->parcel.batch;

	j->bytes = j->parcel.slices.rows.len + batch_bytes(b);
	if (!hand_in(ch_member_for(store, batch_host(b), b->start_unix_ns)->intake, j))
		return error_set(j->err, -EBUSY,
				 "the collector is busy: the limit is %d MiB of batches that wait "
				 "for ClickHouse; try again",
				 MAX_WAITING_BYTES >> 20);
	TEMP_FAILURE_RETRY(sem_wait(&j->done));

	LOCKED(&store->lock);

	store->waiting_bytes -= j->bytes;
	return j->rc;
}

static int make_parcel(const struct ch_store *store, const struct arrival *a, struct job *j)
{
	AUTO_OBSERVATIONS struct observations seen = { 0 };

	observations_of(a, &seen);
	return ch_parcel_make(&j->parcel, store->seed, a->batch, &seen, a->receipt, j->err);
}

int ch_add(struct store *base, const struct arrival *a, bool *duplicate, struct error *err)
{
	struct ch_store *store = (struct ch_store *)base;
	struct job job = { .duplicate = duplicate, err };
	int rc = ch_check_layout(store, err);

	sem_init(&job.done, 0, 0);
	if (rc == 0)
		rc = make_parcel(store, a, &job);
	if (a->receipt.on_wait)
		a->receipt.on_wait(a->receipt.ctx);
	if (rc == 0)
		rc = wait_for_turn(store, &job);
	sem_destroy(&job.done);
	ch_parcel_clear(&job.parcel);
	return rc;
}
