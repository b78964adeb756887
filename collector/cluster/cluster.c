#include "collector/cluster/cluster.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/prometheus.h"
#include "base/ticker.h"
#include "base/token.h"
#include "collector/cluster/files.h"
#include "collector/cluster/news.h"
#include "collector/cluster/seat.h"
#include "collector/cluster/shared.h"
#include "collector/cluster/tidings.h"
#include "collector/store/clickhouse/clickhouse.h"
#include "collector/upkeep/data_folder.h"

#define ROUND_MS 250
#define ROUND_SECONDS 15
/* Each post is a part for ClickHouse to merge. */
#define POST_NS SECOND
#define TIDY_NS (10 * MINUTE)
/* The judge takes no petition whose sender may have given up. */
#define FRESH_NS (4 * SECOND)
#define PATIENCE_SECONDS 20

struct cluster {
	struct cluster_parts parts;
	struct ch_shard *shard;
	char *id;
	struct files *files;
	struct ticker *ticker;
	atomic_bool stop, is_judging, has_judge, is_cut_off;
	atomic_ullong untold;

	pthread_mutex_t lock; /* for the next three */
	pthread_cond_t answered;
	json_t *message;  /* the next to be posted */
	json_t *verdicts; /* by the ids of this collector's petitions; null until they come */
	bool is_urgent;

	pthread_mutex_t round_lock; /* for the rest, and so that versions are written in order */
	struct seat seat;
	struct news news;
	json_t *revisions, *tokens; /* of the shared papers */
	json_t *heard;              /* messages with petitions or verdicts, in this round */
	int64_t posted_ns, tidied_ns;
	int64_t lease_ns; /* until when nobody else will take the seat */
	bool has_told;    /* of the judge */
	bool has_joined;
};

void cluster_tell_poll(struct cluster *c, const char *host, json_t *poll, struct instant at)
{
	if (!c) {
		json_decref(poll);
		return;
	}

	LOCKED(&c->lock);

	tidings_add_poll(c->message, host, poll, at);
}

void cluster_tell_beat(struct cluster *c, const struct beat *beat)
{
	if (!c)
		return;

	LOCKED(&c->lock);

	c->untold += !tidings_add_beat(c->message, beat);
}

static void tell_at_once(struct cluster *c, const char *kind, const char *id, json_t *owned)
{
	LOCKED(&c->lock);

	if (!json_object_get(c->message, kind))
		json_object_set_new(c->message, kind, json_object());
	json_object_set_new(json_object_get(c->message, kind), id, owned);
	c->is_urgent = true;
}

/* NULL if there is nothing to post yet. */
static json_t *take_message(struct cluster *c, bool is_due)
{
	LOCKED(&c->lock);
	json_t *message = c->message;

	if (!c->is_urgent && (!is_due || tidings_are_empty(message)))
		return NULL;
	c->message = tidings_new();
	c->is_urgent = false;
	return message;
}

static void post(struct cluster *c, struct ch_session *s)
{
	json_auto_t *message = take_message(c, monotonic_ns() - c->posted_ns >= POST_NS);

	if (!message)
		return;
	news_post(&c->news, s, message);
	c->posted_ns = monotonic_ns();
	c->untold += s->rc < 0 ? json_array_size(json_object_get(message, "beats")) : 0;
}

static void on_message(void *cluster, json_t *message, int64_t age_ns)
{
	struct cluster *c = cluster;

	tidings_deliver(message, c->parts.helm, monotonic_ns() - age_ns);
	/* One from before the start may have been answered by the last run. */
	if (age_ns >= FRESH_NS || !c->has_joined)
		json_object_del(message, "petitions");
	if (json_object_get(message, "petitions") || json_object_get(message, "verdicts"))
		json_array_append(c->heard, message);
}

static void set_judging(struct cluster *c, bool is_judging)
{
	if (atomic_exchange(&c->is_judging, is_judging) == is_judging)
		return;
	if (is_judging)
		log_info("%s judges rollouts and tends the store", c->seat.name);
	access_adopt(c->parts.access, is_judging ? NULL : c->tokens);
	helm_set_judging(c->parts.helm, is_judging, instant_now());
}

static void take_paper(struct cluster *c, struct ch_session *s, const char *name, json_t *paper)
{
	struct error err;

	if (strcmp(name, SHARED_TOKENS) == 0) {
		json_decref(c->tokens);
		c->tokens = json_incref(paper);
		if (!c->is_judging)
			access_adopt(c->parts.access, paper);
	} else if (g_str_has_prefix(name, SHARED_SETTINGS) &&
		   helm_adopt(c->parts.helm, paper, instant_now(), &err) < 0) {
		json_object_del(c->revisions, name);
		ch_fail(s, -EPROTO, "the store's paper %s: %s", name, err.text);
	}
}

/* Says once who judges instead, or that nobody does. */
static void tell_of_judge(struct cluster *c)
{
	bool has_judge = seat_is_taken(&c->seat, monotonic_ns());

	if (atomic_exchange(&c->has_judge, has_judge) == has_judge && c->has_told)
		return;
	c->has_told = true;
	if (has_judge && !seat_is_ours(&c->seat) && c->seat.may_take)
		log_warn(
			"another collector, named %s, has been judging; this one does not until that "
			"has ended. Give all the same --judge, and each its own --name",
			seat_holder(&c->seat));
	else if (has_judge && !seat_is_ours(&c->seat))
		log_info("%s is the judge, and its tokens hold here", seat_holder(&c->seat));
	else if (!has_judge && !c->seat.may_take)
		log_warn("the judge is not running; pushes, roll-ups and retention wait for it");
}

/* A judge that takes over has all that the last one wrote before it acts. */
static void read_papers(struct cluster *c, struct ch_session *s)
{
	json_auto_t *changed = ch_read_changes(s, PAPER_SHARED, c->revisions);
	json_t *seat = json_object_get(changed, SHARED_SEAT), *paper;
	const char *name;

	if (seat)
		seat_see(&c->seat, seat, monotonic_ns());
	if (!seat_is_ours(&c->seat))
		set_judging(c, false);
	json_object_foreach(changed, name, paper)
		take_paper(c, s, name, paper);
	if (s->rc < 0) {
		seat_lose_sight(&c->seat, monotonic_ns());
		return;
	}
	set_judging(c, seat_is_ours(&c->seat));
	tell_of_judge(c);
}

static void write_versions(struct cluster *c, struct ch_session *s, bool with_progress)
{
	json_auto_t *records = helm_take_unsaved(c->parts.helm, with_progress);
	const json_t *record;
	size_t i;

	json_array_foreach(records, i, record) {
		g_autofree char *name = shared_version_name(record);

		ch_write_paper(s, PAPER_SHARED, name, record);
		if (s->rc < 0)
			helm_mark_unsaved(c->parts.helm, integer_at(record, "version"));
	}
}

/* Writes what the verdict has changed, and gives the verdict, or else the failure in its place. */
static json_t *make_lasting(struct cluster *c, struct ch_session *s, json_t *owned)
{
	write_versions(c, s, false);
	if (s->rc == 0 || !json_object_get(owned, "answer")) {
		json_object_set_new(json_object_get(json_object_get(owned, "answer"), "version"),
				    "unsaved", json_false());
		return owned;
	}
	json_decref(owned);
	return json_pack("{si so}", "code", -EIO, "error",
			 json_sprintf("the judge has made the change, and will pass it on once the "
				      "store can be written; see `saccade config status`"));
}

static void note_verdicts(struct cluster *c, json_t *verdicts)
{
	LOCKED(&c->lock);

	json_object_update_existing(c->verdicts, verdicts);
	pthread_cond_broadcast(&c->answered);
}

/* After the papers are read, so that whoever gets a verdict finds its version here. */
static void settle_petitions(struct cluster *c, struct ch_session *s)
{
	json_t *message, *petition;
	const char *id;
	size_t i;

	json_array_foreach(c->heard, i, message) {
		note_verdicts(c, json_object_get(message, "verdicts"));
		json_object_foreach(json_object_get(message, "petitions"), id, petition) {
			if (c->is_judging && s->rc == 0)
				tell_at_once(c, "verdicts", id,
					     make_lasting(c, s,
							  petition_hear(c->parts.helm, petition,
									instant_now())));
		}
	}
	json_array_clear(c->heard);
}

static void do_judges_part(struct cluster *c, struct ch_session *s)
{
	json_auto_t *seat = s->rc == 0 ? seat_renew(&c->seat, monotonic_ns()) : NULL;

	if (seat)
		ch_write_paper(s, PAPER_SHARED, SHARED_SEAT, seat);
	if (seat && s->rc == 0)
		c->lease_ns = c->seat.renewed_ns + SEAT_LAPSE_NS - SEAT_RENEWAL_NS;
	/* One that has lost only the first shard must not roll up the others beside its successor.
	 */
	ch_tend_until(c->parts.store, c->is_judging ? c->lease_ns : 0);
	if (!c->is_judging)
		return;

	json_auto_t *tokens = access_digests(c->parts.access);

	if (!json_equal(tokens, c->tokens))
		ch_write_paper(s, PAPER_SHARED, SHARED_TOKENS, tokens);
	write_versions(c, s, seat != NULL);
	if (monotonic_ns() - c->tidied_ns >= TIDY_NS) {
		news_remove_old(s);
		c->tidied_ns = monotonic_ns();
	}
}

static int make_round(struct cluster *c, struct error *err)
{
	LOCKED(&c->round_lock);
	struct ch_session s = ch_begin(c->shard, ROUND_SECONDS, &c->stop);

	news_read(&c->news, &s, on_message, c);
	read_papers(c, &s);
	settle_petitions(c, &s);
	if (s.rc == 0)
		post(c, &s);
	do_judges_part(c, &s);
	return ch_end(&s, err);
}

static int go_round(void *cluster)
{
	struct cluster *c = cluster;
	struct error err;
	bool failed = make_round(c, &err) < 0;

	if (c->stop || atomic_exchange(&c->is_cut_off, failed) == failed)
		return ROUND_MS;
	if (failed)
		log_warn(
			"out of touch with the other collectors, and keeping the present settings and "
			"tokens: %s",
			err.text);
	else
		log_info("in touch with the other collectors again");
	return ROUND_MS;
}

static json_t *judge_here(struct cluster *c, const json_t *petition)
{
	LOCKED(&c->round_lock);
	struct ch_session s = ch_begin(c->shard, ROUND_SECONDS, &c->stop);

	return c->is_judging
		       ? make_lasting(c, &s, petition_hear(c->parts.helm, petition, instant_now()))
		       : NULL;
}

static void expect_verdict(struct cluster *c, const char *id)
{
	LOCKED(&c->lock);

	json_object_set_new(c->verdicts, id, json_null());
}

/* NULL if none came. A petition that has not left by then never does. */
static json_t *wait_for_verdict(struct cluster *c, const char *id)
{
	LOCKED(&c->lock);
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_sec += PATIENCE_SECONDS;
	while (json_is_null(json_object_get(c->verdicts, id)) &&
	       pthread_cond_timedwait(&c->answered, &c->lock, &until) == 0)
		;

	json_t *found = json_object_get(c->verdicts, id);
	json_t *verdict = json_is_null(found) ? NULL : json_deep_copy(found);

	json_object_del(c->verdicts, id);
	json_object_del(json_object_get(c->message, "petitions"), id);
	return verdict;
}

int cluster_petition(struct cluster *c, const struct petition *p, json_t **answer,
		     struct error *err)
{
	g_autofree char *id = g_uuid_string_random();
	json_auto_t *written = petition_write(p), *verdict = NULL;

	/* A rollback is worth making on the judge's own hosts, even if the rest must wait. */
	if (c->is_cut_off && !(c->is_judging && p->is_rollback))
		return error_set(err, -EIO, "the store cannot be reached, so nothing has changed");
	if (!c->has_judge)
		return error_set(err, -EIO,
				 "the collector that --judge names is not running, so nothing has "
				 "changed");
	if (!(verdict = judge_here(c, written))) {
		expect_verdict(c, id);
		tell_at_once(c, "petitions", id, g_steal_pointer(&written));
		ticker_wake(c->ticker);
		verdict = wait_for_verdict(c, id);
	}
	return verdict ? petition_result(verdict, answer, err)
		       : error_set(err, -EIO,
				   "the judge has not answered in %d s; `saccade config history` "
				   "shows whether it made the change",
				   PATIENCE_SECONDS);
}

void cluster_describe(struct cluster *c, GString *out)
{
	if (!c)
		return;
	prometheus_put_one(out, "cluster_judging", "1 on the collector that judges.",
			   c->is_judging);
	prometheus_put_one(out, "cluster_has_judge", "1 while this collector hears from a judge.",
			   c->has_judge && !c->is_cut_off);
	prometheus_put_one(out, "cluster_untold_batches_total",
			   "Stored batches whose cost the judge could not be told.",
			   (double)c->untold);
}

int cluster_join(const struct cluster_options *o, const struct cluster_parts *parts,
		 struct cluster **out, struct error *err)
{
	g_autofree char *id_file = g_build_filename(parts->dir, DATA_ID, NULL);
	g_autofree char *fetched = g_build_filename(parts->dir, DATA_FETCHED, NULL);
	g_autoptr(Cluster) c = g_new(struct cluster, 1);

	*c = (struct cluster){ *parts,
			       ch_first_shard(parts->store),
			       .lock = PTHREAD_MUTEX_INITIALIZER,
			       .answered = PTHREAD_COND_INITIALIZER,
			       .message = tidings_new(),
			       .verdicts = json_object(),
			       .round_lock = PTHREAD_MUTEX_INITIALIZER,
			       .revisions = json_object(),
			       .heard = json_array() };
	news_init(&c->news);
	helm_set_judging(parts->helm, false, instant_now());
	if (token_ensure(id_file, err) < 0 || token_read(id_file, &c->id, err) < 0)
		return -EIO;
	c->seat = (struct seat){ o->name, c->id, o->judge != NULL, cluster_may_judge(o) };
	/* The first round takes a seat that is free, and the second sees that it did. */
	for (int i = 0; i < 2; i++)
		if (make_round(c, err) < 0)
			return -EIO;
	c->has_joined = true;
	if (files_start(c->shard, parts->shelf, fetched, &c->files, err) < 0 ||
	    ticker_start("cluster", go_round, c, ROUND_MS, &c->ticker, err) < 0)
		return -EIO;
	*out = g_steal_pointer(&c);
	return 0;
}

static void resign(struct cluster *c)
{
	json_auto_t *paper = c->ticker && !c->is_cut_off ? seat_resign(&c->seat) : NULL;
	struct ch_session s = ch_begin(c->shard, ROUND_SECONDS, NULL);

	if (!paper)
		return;
	write_versions(c, &s, true);
	ch_write_paper(&s, PAPER_SHARED, SHARED_SEAT, paper);
}

void cluster_leave(struct cluster *c)
{
	c->stop = true;
	ticker_stop(c->ticker);
	ch_tend_until(c->parts.store, 0);
	files_stop(c->files);
	resign(c);
	news_clear(&c->news);
	json_decref(c->seat.paper);
	json_decref(c->message);
	json_decref(c->verdicts);
	json_decref(c->revisions);
	json_decref(c->tokens);
	json_decref(c->heard);
	g_free(c->id);
	g_free(c);
}
