#include "collector/rollout/helm.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/lock.h"
#include "base/log.h"
#include "collector/rollout/journal.h"
#include "collector/rollout/rollout.h"
#include "collector/rollout/upgrades.h"
#include "settings/push.h"

#define SWEEP_NS MINUTE
/* News of a poll can be this much later than the next poll. Beyond it, a clock is wrong. */
#define OVERTAKEN_NS (10 * SECOND)
/* Several collectors have room for this many times the hosts of one. */
#define SHARED_ROOM 5

struct helm {
	pthread_mutex_t lock;
	char *dir; /* or NULL */
	struct versions versions;
	struct members members;
	struct rollout rollout;
	atomic_ullong generation;
	int64_t swept_ns;
	const struct version *last_push; /* of this run; or NULL */
	int64_t last_push_ns;
	bool cannot_save;
	bool is_shared, follows;
};

static void resume_baking(struct helm *h, struct instant now)
{
	if (!h->versions.baking)
		return;
	rollout_begin(&h->rollout, now);
	log_info("version %" PRId64 " of the settings bakes its stage again",
		 h->versions.baking->number);
}

int helm_open(const char *dir, struct instant now, struct helm **out, struct error *err)
{
	g_autoptr(Helm) h = g_new0(struct helm, 1);

	pthread_mutex_init(&h->lock, NULL);
	h->dir = g_strdup(dir);
	versions_init(&h->versions);
	members_init(&h->members);
	h->rollout = (struct rollout){ &h->versions, &h->members };
	if (dir && journal_load(dir, now, &h->versions, err) < 0)
		return -EIO;
	resume_baking(h, now);
	helm_tick(h, now);
	*out = g_steal_pointer(&h);
	return 0;
}

void helm_free(struct helm *h)
{
	members_clear(&h->members);
	versions_clear(&h->versions);
	pthread_mutex_destroy(&h->lock);
	g_free(h->dir);
	g_free(h);
}

static struct scene scene_of(const struct helm *h, struct instant now)
{
	return (struct scene){ &h->versions, &h->members, now.steady_ns };
}

int helm_poll(struct helm *h, struct poll *poll, struct instant now, struct error *err)
{
	LOCKED(&h->lock);

	return members_take_poll(&h->members, poll, now, err);
}

json_t *helm_offer(struct helm *h, const char *host, const char *tag, struct instant now)
{
	LOCKED(&h->lock);
	const struct member *m = g_hash_table_lookup(h->members.by_name, host);

	if (!m || !m->poll)
		return NULL;

	g_autoptr(GPtrArray) offer = versions_for(&h->versions, m->poll, m->witness.is_canary);
	struct words its = offer_tag(offer);

	return strcmp(its.text, tag) == 0 ? NULL
					  : json_pack("{ss so}", "tag", its.text, "layers",
						      offer_layers(offer, now.steady_ns));
}

uint64_t helm_generation(const struct helm *h)
{
	return h->generation;
}

void helm_beat(struct helm *h, const struct beat *beat, struct instant now)
{
	LOCKED(&h->lock);
	struct member *m = members_get(&h->members, beat->host);
	const struct version *its = versions_find(&h->versions, beat->version);

	if (!m)
		return;
	m->beat_ns = now.steady_ns;
	if (!beat->is_typical || beat->vitals.capacity <= 0)
		return;
	if (!its || its->fate == FATE_PROMOTED)
		member_remember(m, beat, now.steady_ns);
	if (!h->follows)
		rollout_take(&h->rollout, m, beat);
}

static void announce(struct helm *h, const struct version *v)
{
	const char *reason = v->fate == FATE_BAKING ? "" : text_at(v->record, "reason");
	json_int_t stage = v->fate == FATE_BAKING ? integer_at(v->record, "stage") : 0;
	g_autofree char *more =
		stage ? g_strdup_printf("stage %" JSON_INTEGER_FORMAT, stage) : g_strdup(reason);

	h->generation++;
	if (h->dir || h->is_shared)
		log_info("version %" PRId64 " of the settings is %s%s%s", v->number,
			 v->fate == FATE_ROLLED_BACK ? "rolled back" : fate_names[v->fate],
			 *more ? ": " : "", more);
}

/* A full disk must not hold up a rollback, so a change is made first, and saved when it can be. */
static void save_changes(struct helm *h)
{
	struct error err;
	bool failed = false;

	for (guint i = 0; !h->is_shared && !failed && i < h->versions.all->len; i++) {
		struct version *v = h->versions.all->pdata[i];

		if (v->is_unsaved)
			failed = v->is_unsaved = h->dir && journal_save(h->dir, v, &err) < 0;
	}
	if (failed && !h->cannot_save)
		log_warn(
			"a restart would undo the last change to the settings, until it can be saved: %s",
			err.text);
	h->cannot_save = failed;
}

void helm_tick(struct helm *h, struct instant now)
{
	LOCKED(&h->lock);
	const struct version *baking = h->versions.baking;

	if (!h->follows && rollout_tick(&h->rollout, now))
		announce(h, baking);
	for (guint i = h->versions.offered->len; i-- > 0;) {
		struct version *v = h->versions.offered->pdata[i];

		if (v->fate != FATE_BURSTING || now.steady_ns < v->ends_ns)
			continue;
		versions_end(&h->versions, v, FATE_EXPIRED, "its time is over", now);
		v->is_unsaved = !h->follows;
		announce(h, v);
	}
	save_changes(h);
	if (now.steady_ns - h->swept_ns >= SWEEP_NS) {
		members_sweep(&h->members, now.steady_ns);
		h->swept_ns = now.steady_ns;
	}
}

static int check_room(const struct helm *h, const struct version *v, struct instant now,
		      struct error *err)
{
	const struct version *baking = h->versions.baking, *last = h->last_push;

	if (baking && !version_is_burst(v))
		return error_set(err, -EBUSY,
				 "conflict: version %" PRId64
				 ", pushed at %s, is still baking; wait "
				 "for its verdict, or roll it back",
				 baking->number, text_at(baking->record, "pushed"));
	if (last && last->is_current && !version_is_burst(v) &&
	    strcmp(last->scope, v->scope) == 0 &&
	    now.steady_ns - h->last_push_ns < PUSH_ALONE_MS * MS)
		return error_set(err, -EBUSY,
				 "conflict: version %" PRId64
				 " was pushed to the same hosts at the same "
				 "moment; look at it, and push again to replace it",
				 last->number);
	if (h->versions.offered->len >= VERSIONS_MAX_OFFERED && !has_number(v->record, "replaces"))
		return error_set(err, -EINVAL,
				 "the limit is %d selectors and bursts at once; push {} to some",
				 VERSIONS_MAX_OFFERED);
	return 0;
}

static int store_version(struct helm *h, struct version **draft, struct instant now,
			 struct error *err)
{
	save_changes(h);
	/* Two versions that bake must never be on disk together. */
	if (h->cannot_save)
		return error_set(err, -EIO,
				 "an earlier change cannot be saved; see the collector's log");
	if (h->dir && journal_save(h->dir, *draft, err) < 0)
		return -EIO;

	struct version *v = g_steal_pointer(draft);

	v->is_unsaved = h->is_shared;
	versions_add(&h->versions, v);
	versions_settle(&h->versions);
	if (v == h->versions.baking)
		rollout_begin(&h->rollout, now);
	if (!version_is_burst(v)) {
		h->last_push = v;
		h->last_push_ns = now.steady_ns;
	}
	announce(h, v);
	return 0;
}

int helm_push(struct helm *h, const struct push_request *request, struct instant now,
	      json_t **answer, struct error *err)
{
	LOCKED(&h->lock);
	struct scene scene = scene_of(h, now);
	g_autoptr(Version) draft = NULL;
	int rc = draft_version(&scene, request, now, &draft, err);

	if (rc < 0 || (rc = check_room(h, draft, now, err)) < 0)
		return rc;

	bool is_same = json_array_size(json_object_get(draft->record, "changes")) == 0;
	bool is_dry = params_get(request->params, "dry-run");
	const struct version *v = is_same ? versions_standing(&h->versions, draft->scope) : draft;

	draft->is_current = true;
	if (!is_same && (rc = draft_canaries(&scene, draft, err)) == 0 && !is_dry)
		rc = store_version(h, &draft, now, err);
	if (rc == 0)
		*answer = json_pack("{sb sb so?}", "dry_run", is_dry, "changed", !is_same,
				    "version", v ? status_of_version(&scene, v, false) : NULL);
	return rc;
}

static struct version *newest_current(const struct versions *all)
{
	for (guint i = all->all->len; !all->baking && i-- > 0;)
		if (((struct version *)all->all->pdata[i])->is_current)
			return all->all->pdata[i];
	return all->baking;
}

int helm_rollback(struct helm *h, int64_t number, struct author by, struct instant now,
		  json_t **answer, struct error *err)
{
	static const char reason[] = "an operator asked for it";
	LOCKED(&h->lock);
	struct scene scene = scene_of(h, now);
	struct version *v =
		number ? versions_find(&h->versions, number) : newest_current(&h->versions);
	const struct version *baking = h->versions.baking;

	if (!v)
		return number ? error_set(err, -EINVAL, "there is no version %" PRId64, number)
			      : error_set(err, -ENODATA, "no pushed settings are in force");
	if (!v->is_current)
		return error_set(err, -EBUSY, "conflict: version %" PRId64 " is no longer in force",
				 v->number);
	if (baking && v != baking && !version_is_burst(v))
		return error_set(err, -EBUSY,
				 "conflict: version %" PRId64 " is baking; roll that back first",
				 baking->number);
	json_object_set_new(v->record, "rolled_back_by",
			    json_pack("{ss ss}", "token", by.token, "client", by.client));
	if (v == baking)
		rollout_end(&h->rollout, FATE_ROLLED_BACK, reason, now);
	else
		versions_end(&h->versions, v, FATE_ROLLED_BACK, reason, now);
	announce(h, v);
	save_changes(h);

	const struct version *back =
		version_is_burst(v) ? NULL : versions_standing(&h->versions, v->scope);

	*answer = json_pack("{so so?}", "version", status_of_version(&scene, v, false), "restored",
			    back ? json_integer(back->number) : NULL);
	return 0;
}

json_t *helm_status(struct helm *h, size_t most_hosts, struct instant now)
{
	LOCKED(&h->lock);
	struct scene scene = scene_of(h, now);

	return status_of_fleet(&scene, most_hosts);
}

json_t *helm_history(struct helm *h, int64_t number, size_t most, struct instant now)
{
	LOCKED(&h->lock);
	struct scene scene = scene_of(h, now);
	json_t *list = json_array();

	for (guint i = h->versions.all->len; i-- > 0 && json_array_size(list) < most;) {
		const struct version *v = h->versions.all->pdata[i];

		if (!number || v->number == number)
			json_array_append_new(list, status_of_version(&scene, v, number != 0));
	}
	return json_pack("{so sI}", "versions", list, "total_versions",
			 (json_int_t)h->versions.all->len);
}

json_t *helm_upgrades(struct helm *h, struct instant now)
{
	LOCKED(&h->lock);

	return upgrades_describe(&h->members, now.steady_ns);
}

void helm_describe(struct helm *h, struct instant now, GString *out)
{
	LOCKED(&h->lock);
	struct scene scene = scene_of(h, now);

	status_describe(&scene, out);
}

void helm_set_judging(struct helm *h, bool is_judging, struct instant now)
{
	LOCKED(&h->lock);

	h->is_shared = true;
	h->follows = !is_judging;
	h->members.room = SHARED_ROOM;
	if (is_judging)
		resume_baking(h, now);
}

int helm_adopt(struct helm *h, const json_t *record, struct instant now, struct error *err)
{
	LOCKED(&h->lock);
	json_auto_t *own = json_deep_copy(record);
	const struct version *old = versions_find(&h->versions, integer_at(record, "version"));
	struct version *v;

	if (old && !h->follows)
		return 0;
	if (journal_read(own, now, &v, err) < 0)
		return -EBADMSG;

	bool is_news = !old || old->fate != v->fate ||
		       integer_at(old->record, "stage") != integer_at(record, "stage");

	h->last_push = NULL;
	versions_put(&h->versions, v);
	versions_settle(&h->versions);
	if (h->follows)
		rollout_follow(&h->rollout);
	else if (v == h->versions.baking)
		resume_baking(h, now);
	h->generation += is_news;
	return 0;
}

json_t *helm_take_unsaved(struct helm *h, bool with_progress)
{
	LOCKED(&h->lock);
	json_t *records = json_array();

	for (guint i = 0; i < h->versions.all->len; i++) {
		struct version *v = h->versions.all->pdata[i];

		if (v->is_unsaved || (with_progress && v == h->versions.baking))
			json_array_append_new(records, json_deep_copy(journal_record(v)));
		v->is_unsaved = false;
	}
	return records;
}

void helm_mark_unsaved(struct helm *h, int64_t number)
{
	LOCKED(&h->lock);

	versions_find(&h->versions, number)->is_unsaved = true;
}

void helm_hear_poll(struct helm *h, struct poll *poll, struct instant then)
{
	LOCKED(&h->lock);
	const struct member *m = g_hash_table_lookup(h->members.by_name, poll->host);
	struct error unused;

	if (m && m->polled_unix_ns > then.unix_ns &&
	    m->polled_unix_ns - OVERTAKEN_NS < then.unix_ns)
		poll_free(poll);
	else
		members_take_poll(&h->members, poll, then, &unused);
}
