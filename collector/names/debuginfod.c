#include "collector/names/debuginfod.h"

#include <curl/curl.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "collector/names/download.h"

#define MAX_WISHES 100000
#define MAX_WAIT_NS DAY
#define MAX_REST_NS MINUTE
#define NEVER INT64_MAX

struct wish {
	char *id;
	int64_t due_ns, wait_ns;
	uint64_t order;      /* of its first sight */
	GSequenceIter *turn; /* NULL while it is being asked for */
};

struct server {
	const char *url;
	char *shown;           /* without a password */
	int64_t rest_until_ns; /* so that a dead one does not cost every build ID a timeout */
	bool troubled;
};

struct debuginfod {
	GArray *servers;
	int64_t retry_ns;
	struct store *store;
	struct shelf *shelf;
	GThread *thread;
	atomic_bool stop;

	pthread_mutex_t lock; /* for what follows */
	pthread_cond_t changed;
	GHashTable *wishes; /* by ID */
	GSequence *turns;   /* the same, by when they are due */
	uint64_t seen;
	struct debuginfod_counts counts;
};

static void wish_free(void *wish)
{
	g_free(((struct wish *)wish)->id);
	g_free(wish);
}

/* Of those never asked for, the newest goes first: what runs now matters more than the past. */
static int by_due(const void *pa, const void *pb, void *unused)
{
	const struct wish *a = pa, *b = pb;

	return a->due_ns != b->due_ns ? COMPARE(a->due_ns, b->due_ns) : COMPARE(b->order, a->order);
}

/* The last in line is settled or has long been missed, and comes back if it is seen again. */
static void forget_last(struct debuginfod *d)
{
	GSequenceIter *last = g_sequence_iter_prev(g_sequence_get_end_iter(d->turns));
	const struct wish *w = g_sequence_get(last);

	d->counts.dropped += w->due_ns != NEVER;
	g_sequence_remove(last);
	g_hash_table_remove(d->wishes, w->id);
}

/* Kernel frames count from a base that no file tells, and the kernel's debug file is huge. */
static void note_module(void *ctx, const struct batch_module *m)
{
	struct debuginfod *d = ctx;
	LOCKED(&d->lock);

	if (m->kernel || !is_build_id(m->id) || g_hash_table_contains(d->wishes, m->id))
		return;
	if (g_hash_table_size(d->wishes) >= MAX_WISHES)
		forget_last(d);

	struct wish *w = g_new(struct wish, 1);
	*w = (struct wish){ g_strdup(m->id), 0, d->retry_ns, d->seen++ };
	w->turn = g_sequence_insert_sorted(d->turns, w, by_due, NULL);
	g_hash_table_insert(d->wishes, w->id, w);
	pthread_cond_signal(&d->changed);
}

static int ask_server(struct debuginfod *d, struct server *s, const char *id)
{
	struct error err;
	int rc = download_debug_file(s->url, id, d->shelf, &d->stop, &err);
	bool server_failed = rc == -EHOSTDOWN || rc == -EIO;

	if (rc == -EHOSTDOWN)
		s->rest_until_ns = monotonic_ns() + MIN(d->retry_ns, MAX_REST_NS);
	if (rc == 0)
		log_info("fetched the debug file %s from %s", id, s->shown);
	else if (rc != -ENOENT && !d->stop && !(server_failed && s->troubled))
		log_warn("cannot fetch the debug file %s from %s: %s", id, s->shown, err.text);
	s->troubled = server_failed;

	LOCKED(&d->lock);
	d->counts.fetched += rc == 0;
	d->counts.missed += rc == -ENOENT;
	d->counts.failed += rc < 0 && rc != -ENOENT;
	return rc;
}

/* Fails with -EAGAIN if some server could not be asked, and else with -ENOENT. */
static int ask_servers(struct debuginfod *d, const char *id)
{
	int result = -ENOENT;

	ARRAY_EACH(struct server, s, d->servers) {
		int rc = d->stop || monotonic_ns() < s->rest_until_ns ? -EHOSTDOWN
								      : ask_server(d, s, id);

		if (rc == 0)
			return 0;
		if (rc == -EHOSTDOWN)
			result = -EAGAIN;
	}
	return result;
}

/* A file without DWARF may have come by upload, and a server may have a better one. */
static int fulfil(struct debuginfod *d, const char *id)
{
	g_autoptr(GBytes) before = shelf_find(d->shelf, id);
	const struct index_header *h = index_header(before);
	bool has_dwarf = h && (h->dwarf == INDEX_DWARF_READ || h->dwarf == INDEX_DWARF_WAITING);
	int rc = has_dwarf ? 0 : ask_servers(d, id);
	g_autoptr(GBytes) after = shelf_find(d->shelf, id);

	h = index_header(after);
	return rc == 0 && h && h->dwarf == INDEX_DWARF_WAITING ? ask_servers(d, h->supplement) : rc;
}

/* Waits for one that is due, and takes it out of the line. NULL once it is time to stop. */
static struct wish *take_wish(struct debuginfod *d)
{
	LOCKED(&d->lock);

	while (!d->stop) {
		struct wish *w = g_sequence_is_empty(d->turns)
					 ? NULL
					 : g_sequence_get(g_sequence_get_begin_iter(d->turns));
		int64_t now_ns = monotonic_ns();

		if (w && w->due_ns <= now_ns) {
			g_sequence_remove(g_steal_pointer(&w->turn));
			return w;
		}

		int64_t wake_ns = MIN(w ? w->due_ns : NEVER, now_ns + MAX_WAIT_NS);

		pthread_cond_timedwait(&d->changed, &d->lock,
				       &(struct timespec){ wake_ns / SECOND, wake_ns % SECOND });
	}
	return NULL;
}

static void *run(void *ctx)
{
	struct debuginfod *d = ctx;
	struct error err;

	if (d->store->ops->modules(d->store, note_module, d, &err) < 0)
		log_warn("cannot list past build IDs for debuginfod: %s", err.text);
	for (struct wish *w; (w = take_wish(d));) {
		int rc = fulfil(d, w->id);
		LOCKED(&d->lock);

		w->due_ns = rc == 0 ? NEVER : monotonic_ns() + w->wait_ns;
		if (rc == -ENOENT)
			w->wait_ns = MIN(2 * w->wait_ns, MAX_WAIT_NS);
		w->turn = g_sequence_insert_sorted(d->turns, w, by_due, NULL);
	}
	return NULL;
}

struct debuginfod *debuginfod_start(const struct debuginfod_opts *opts, struct store *store,
				    struct shelf *shelf)
{
	struct debuginfod *d = g_new(struct debuginfod, 1);
	pthread_condattr_t monotonic;

	*d = (struct debuginfod){
		.servers = ARRAY_OF(struct server),
		.retry_ns = opts->retry_ns,
		.store = store,
		.shelf = shelf,
		.wishes = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, wish_free),
		.turns = g_sequence_new(NULL),
	};
	for (const char *const *url = opts->urls; *url; url++) {
		g_autoptr(GUri) uri = g_uri_parse(*url, G_URI_FLAGS_ENCODED, NULL);
		struct server s = { *url, g_uri_to_string_partial(uri, G_URI_HIDE_USERINFO) };

		g_array_append_val(d->servers, s);
	}
	pthread_mutex_init(&d->lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&d->changed, &monotonic);
	curl_global_init(CURL_GLOBAL_DEFAULT);
	d->thread = g_thread_new("debuginfod", run, d);
	return d;
}

void debuginfod_note_batch(struct debuginfod *d, const struct batch *b)
{
	if (!d)
		return;
	ARRAY_EACH(const struct batch_module, m, b->modules)
		note_module(d, m);
}

struct debuginfod_counts debuginfod_counts(struct debuginfod *d)
{
	if (!d)
		return (struct debuginfod_counts){ 0 };

	LOCKED(&d->lock);
	return d->counts;
}

void debuginfod_stop(struct debuginfod *d)
{
	if (!d)
		return;
	shelf_stop(d->shelf);
	pthread_mutex_lock(&d->lock);
	d->stop = true;
	pthread_cond_signal(&d->changed);
	pthread_mutex_unlock(&d->lock);
	g_thread_join(d->thread);
	ARRAY_EACH(struct server, s, d->servers)
		g_free(s->shown);
	g_array_unref(d->servers);
	g_sequence_free(d->turns);
	g_hash_table_unref(d->wishes);
	pthread_cond_destroy(&d->changed);
	pthread_mutex_destroy(&d->lock);
	g_free(d);
}
