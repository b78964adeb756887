/* Opening and tending the store, and spreading work over its shards. */
#include "collector/store/clickhouse/engine.h"

#include <curl/curl.h>

#include "base/lock.h"
#include "base/log.h"

#define WATCH_MS 1000
#define LOOKOUT_MS 5000
#define PROBE_SECONDS 5
/* The books are read, or written, once in so many of the pauses between inserts. */
#define PACES_TO_A_LOOK 10
#define QUERYING "&max_execution_time=" G_STRINGIFY(QUERY_SECONDS)

struct errand {
	struct ch_member *member;
	ch_member_fn *fn;
	void *ctx;
	pthread_t thread;
	bool has_thread;
	int rc;
	struct error err;
};

static void *run_errand(void *errand)
{
	struct errand *e = errand;

	e->rc = e->fn(e->member, e->ctx, &e->err);
	return NULL;
}

int ch_each_member(struct ch_store *store, ch_member_fn *fn, void *ctx, struct error *err)
{
	g_autofree struct errand *errands = g_new(struct errand, store->n_members);
	int rc = 0;

	for (size_t i = store->n_members; i-- > 0;) {
		struct errand *e = &errands[i];

		*e = (struct errand){ &store->members[i], fn, ctx };
		e->has_thread = i > 0 && pthread_create(&e->thread, NULL, run_errand, e) == 0;
		if (!e->has_thread)
			run_errand(e);
	}
	for (struct errand *e = errands; e < errands + store->n_members; e++) {
		if (e->has_thread)
			pthread_join(e->thread, NULL);
		if (rc == 0 && e->rc < 0)
			rc = error_set(err, e->rc, "%s", e->err.text);
	}
	return rc;
}

struct query {
	ch_shard_fn *fn;
	void *ctx;
	pthread_mutex_t lock;
};

/* Tells a server that hangs from a question that is too large. */
static bool is_silent(struct ch_member *m)
{
	struct ch_session s = ch_begin(&m->shard, PROBE_SECONDS, &m->store->interrupted);

	return !ch_integer(&s, "SELECT toInt64(1)");
}

static int query_member(struct ch_member *m, void *query, struct error *err)
{
	struct query *q = query;
	struct ch_session s = ch_begin(&m->shard, QUERY_SECONDS, &m->store->interrupted);

	s.settings = QUERYING;
	s.row_lock = &q->lock;
	q->fn(&s, q->ctx);
	if (s.rc == -ETIME && is_silent(m))
		return error_set(err, -EHOSTDOWN, "%s", s.why.text);
	if (s.rc == -ETIME)
		return error_set(err, s.rc,
				 "the query passed the limit of %d seconds; ask for less time or "
				 "fewer hosts (%s)",
				 QUERY_SECONDS, s.why.text);
	return ch_end(&s, err);
}

int ch_query(struct ch_store *store, ch_shard_fn *fn, void *ctx, struct error *err)
{
	struct query q = { fn, ctx, PTHREAD_MUTEX_INITIALIZER };
	int rc = ch_check_layout(store, err);

	return rc < 0 ? rc : ch_each_member(store, query_member, &q, err);
}

struct ch_books ch_books_of(struct ch_member *m)
{
	LOCKED(&m->store->lock);

	return m->books;
}

static int read_books(struct ch_member *m, void *unused, struct error *err)
{
	struct ch_session s = ch_begin(&m->shard, PAPER_SECONDS, &m->store->interrupted);
	struct ch_books books = ch_read_books(&s);
	int64_t bytes = ch_integer(&s, "SELECT sum(bytes_on_disk) FROM system.parts"
				       " WHERE active AND database = currentDatabase()");
	LOCKED(&m->store->lock);

	if (s.rc == 0) {
		m->books = books;
		m->bytes = bytes;
	}
	return ch_end(&s, err);
}

/*
 * An insert stamps its rows with the clock as it was stored when it began. After an outage the
 * clock leaps, so only real time tells when the old readings are out of use.
 */
static void note_stored_clock(struct ch_member *m, int64_t clock_ns)
{
	if (monotonic_ns() - m->told_when_ns < m->store->insert_ns)
		return;
	m->sealed_ns = m->told_ns;
	m->told_ns = clock_ns;
	m->told_when_ns = monotonic_ns();
}

/* Each part is tried whatever became of the last, since removing may be what mends a full disk. */
static int tend_member(struct ch_member *m, void *tending, struct error *err)
{
	struct ch_session s = ch_begin(&m->shard, PAPER_SECONDS, &m->store->interrupted);
	struct ch_books books = ch_read_books(&s);

	m->has_more = false;
	if (s.rc < 0)
		return ch_end(&s, err);
	books.clock_ns += m->untended_ns;

	int rolling = ch_roll(m, tending, &books, err);
	int expiring = ch_expire(m, tending, &books, err);

	s = ch_begin(&m->shard, PAPER_SECONDS, &m->store->interrupted);
	ch_write_books(&s, &books);
	if (s.rc < 0)
		return ch_end(&s, err);
	m->untended_ns = 0;
	note_stored_clock(m, books.clock_ns);
	return MIN(read_books(m, NULL, err), MIN(rolling, expiring));
}

/* What was left undone is the next tender's to do, and must not be done twice. */
static void pass_time(struct ch_member *m, bool is_tender, int64_t elapsed_ns)
{
	m->untended_ns = is_tender ? m->untended_ns + elapsed_ns : 0;
	if (!is_tender)
		vector_clear(&m->unsure_turn);
}

static int tend(struct store *base, const struct tending *t, bool *more, struct error *err)
{
	struct ch_store *store = (struct ch_store *)base;
	bool is_tender = ch_is_tender(store);

	*more = false;
	store->unread_ns += t->elapsed_ns;
	for (size_t i = 0; i < store->n_members; i++)
		pass_time(&store->members[i], is_tender, t->elapsed_ns);
	if (!store->has_more && store->unread_ns < PACES_TO_A_LOOK * store->pace_ns)
		return 0;
	store->unread_ns = 0;

	int refreshing = ch_refresh_layout(store, err);
	int rc = ch_each_member(store, is_tender ? tend_member : read_books, (void *)t, err);

	for (size_t i = 0; i < store->n_members; i++)
		*more |= is_tender && store->members[i].has_more;
	store->has_more = *more;
	return MIN(refreshing, rc);
}

static struct store_status status(struct store *base)
{
	struct ch_store *store = (struct ch_store *)base;
	LOCKED(&store->lock);
	struct store_status all = store->inherited;

	for (const struct ch_member *m = store->members; m < store->members + store->n_members;
	     m++) {
		all.bytes += m->bytes;
		all.unrolled += m->books.unrolled;
		all.expired += m->books.expired;
		all.detail_since_ns = MAX(all.detail_since_ns, m->books.detail_since_ns);
		if (ch_shard_is_behind(&m->shard))
			all.lack =
				"no replica of one of the store's shards is known to be up to date";
	}
	return all;
}

static void interrupt(struct store *store)
{
	((struct ch_store *)store)->interrupted = true;
}

static void ch_close(struct store *base)
{
	struct ch_store *store = (struct ch_store *)base;

	ticker_stop(store->lookout);
	for (struct ch_member *m = store->members; m < store->members + store->n_members; m++) {
		ch_intake_stop(m->intake);
		ticker_stop(m->watcher);
		vector_clear(&m->unsure_turn);
		ch_shard_clear(&m->shard);
	}
	known_free(store->known);
	g_array_unref(store->layouts);
	pthread_mutex_destroy(&store->lock);
	g_free(store->members);
	g_free(store->login.credentials);
	g_free(store->login.ca_file);
	g_free(store->login.database);
	g_free(store);
}

/* A replica that is away is prepared when it comes. Any other fault is the operator's to see. */
static int prepare_member(struct ch_member *m, void *unused, struct error *err)
{
	struct ch_shard *sh = &m->shard;
	struct error whys[CH_MAX_REPLICAS];
	bool has_one = false;

	for (size_t i = 0; i < sh->n_replicas; i++) {
		int rc = ch_prepare_schema(sh, &sh->replicas[i], &whys[i]);

		has_one |= rc == 0;
		if ((rc < 0 && rc != -EHOSTDOWN && rc != -ETIME) ||
		    (!has_one && i + 1 == sh->n_replicas))
			return error_set(err, rc, "%s", whys[i].text);
	}
	for (size_t i = 0; sh->n_replicas > 1 && i < sh->n_replicas; i++) {
		if (sh->replicas[i].is_prepared)
			ch_shard_probe(sh, &sh->replicas[i]);
		else
			ch_shard_mark_away(sh, &sh->replicas[i], &whys[i]);
	}
	return 0;
}

/* One that is away may come back empty, or as another release. */
static int watch_replicas(void *shard)
{
	struct ch_shard *sh = shard;

	for (struct ch_replica *r = sh->replicas; r < sh->replicas + sh->n_replicas; r++) {
		struct error err;

		if (r->standing == STANDING_AWAY && ch_prepare_schema(sh, r, &err) < 0)
			ch_shard_mark_away(sh, r, &err);
		else
			ch_shard_probe(sh, r);
	}
	return WATCH_MS;
}

static int start_member(struct ch_member *m, void *unused, struct error *err)
{
	int rc = read_books(m, NULL, err);

	if (rc == 0 && m->shard.n_replicas > 1)
		rc = ticker_start("replicas", watch_replicas, &m->shard, WATCH_MS, &m->watcher,
				  err);
	return rc < 0 ? rc : ch_intake_start(m, err);
}

/* tend tells of the same failures. */
static int look_out(void *store)
{
	struct error unused;

	ch_refresh_layout(store, &unused);
	return LOOKOUT_MS;
}

static struct ch_store *store_new(const struct ch_options *o)
{
	static const struct store_ops ops = {
		.add = ch_add,
		.cells = ch_cells,
		.runs = ch_runs,
		.bill = ch_bill,
		.losses = ch_losses,
		.label_sets = ch_label_sets,
		.deliveries = ch_deliveries,
		.modules = ch_modules,
		.tend = tend,
		.status = status,
		.interrupt = interrupt,
		.close = ch_close,
	};
	struct ch_store *store = g_new(struct ch_store, 1);

	*store = (struct ch_store){
		.store = { &ops, DEFAULT_QUOTA, true },
		.login = { NULL, g_strdup(o->ca_file), g_strdup(o->database) },
		.pace_ns = o->pace_ns,
		.insert_ns = o->insert_ns,
		.members = g_new0(struct ch_member, o->shards->len),
		.n_members = o->shards->len,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.layouts = ARRAY_OF(struct ch_layout),
		.known = known_new(),
	};
	for (size_t i = 0; i < store->n_members; i++) {
		store->members[i].store = store;
		ch_shard_init(&store->members[i].shard, i, o->shards->pdata[i], &store->login);
	}
	return store;
}

int store_open_clickhouse(const struct ch_options *o, struct store **out, struct error *err)
{
	struct ch_store *store = store_new(o);
	g_autoptr(Store) base = &store->store;
	int rc = 0;

	/* Before there are threads that would each do it. */
	curl_global_init(CURL_GLOBAL_DEFAULT);
	if (o->credentials_file)
		rc = ch_read_credentials(o->credentials_file, &store->login.credentials, err);
	if (rc == 0)
		rc = ch_each_member(store, prepare_member, NULL, err);
	if (rc == 0)
		rc = ch_settle_layout(store, err);
	if (rc == 0)
		rc = ch_each_member(store, start_member, NULL, err);
	if (rc == 0)
		rc = ticker_start("layout", look_out, store, LOOKOUT_MS, &store->lookout, err);
	if (rc < 0)
		return error_wrap(err, rc, "cannot open the store");
	*out = g_steal_pointer(&base);
	return 0;
}

void ch_tend_until(struct store *store, int64_t until_ns)
{
	((struct ch_store *)store)->tends_until_ns = until_ns;
}

bool ch_is_tender(const struct ch_store *store)
{
	return monotonic_ns() < store->tends_until_ns;
}

struct ch_shard *ch_first_shard(struct store *store)
{
	return &((struct ch_store *)store)->members->shard;
}
