/* Which shards a store has, and which of them takes a batch: always the same, also for a retry. */
#include <xxhash.h>

#include "base/fields.h"
#include "base/lock.h"
#include "base/log.h"
#include "collector/store/clickhouse/engine.h"

/* Every collector has heard of new shards before they take a batch. */
#define NOTICE_NS MINUTE
/* Collectors that begin one store together each draw a seed, and the lowest stands. */
#define PAPER_SEED "seed"
#define PAPER_LAYOUT "layout"

static int check_count(const struct ch_store *store, int64_t shards, struct error *err)
{
	if (shards > (int64_t)store->n_members)
		return error_set(err, -EHOSTDOWN,
				 "the store has %d shards, and this collector was given %zu; start "
				 "it with a --store for each",
				 (int)shards, store->n_members);
	return 0;
}

int ch_check_layout(struct ch_store *store, struct error *err)
{
	LOCKED(&store->lock);

	return check_count(
		store, ARRAY_AT(store->layouts, struct ch_layout, store->layouts->len - 1)->shards,
		err);
}

struct ch_member *ch_member_for(struct ch_store *store, const char *host, int64_t start_ns)
{
	LOCKED(&store->lock);
	uint64_t shards = 1;

	ARRAY_EACH(const struct ch_layout, l, store->layouts)
		shards =
			l->since_ns <= start_ns ? MIN((size_t)l->shards, store->n_members) : shards;
	return &store->members[XXH3_64bits(host, strlen(host)) % shards];
}

static struct store_status sum_up_migrations(json_t *papers)
{
	struct store_status all = { 0 };
	const char *name;
	json_t *one;

	json_object_foreach(papers, name, one) {
		all.detail_since_ns = MAX(all.detail_since_ns, integer_at(one, "detail_since_ns"));
		all.upgraded |= flag_at(one, "upgraded");
		if (!flag_at(one, "done"))
			all.lack = "a migration into the store is not finished";
	}
	return all;
}

int ch_refresh_layout(struct ch_store *store, struct error *err)
{
	struct ch_session s = ch_begin(&store->members->shard, PAPER_SECONDS, &store->interrupted);
	json_auto_t *layouts = ch_read_papers(&s, PAPER_LAYOUT);
	json_auto_t *migrations = ch_read_papers(&s, PAPER_MIGRATION);
	const char *name;
	json_t *one;

	if (json_object_size(layouts) == 0)
		ch_fail(&s, -EIO, "the store is damaged: its first shard does not list the others");
	if (s.rc < 0)
		return ch_end(&s, err);

	LOCKED(&store->lock);

	store->inherited = sum_up_migrations(migrations);
	g_array_set_size(store->layouts, 0);
	json_object_foreach(layouts, name, one)
		g_array_append_vals(store->layouts,
				    &(struct ch_layout){ integer_at(one, "since_ns"),
							 MAX(integer_at(one, "shards"), 1) },
				    1);
	return 0;
}

static void write_new(struct ch_session *s, const char *kind, const char *name, json_t *owned)
{
	json_auto_t *body = owned;

	ch_write_paper(s, kind, name, body);
}

/* Gives the seeds by name, which also tell one store from another. */
static json_t *settle_seeds(struct ch_session *s)
{
	json_auto_t *seeds = ch_read_papers(s, PAPER_SEED);
	g_autofree char *drawn = g_uuid_string_random();

	if (json_object_size(seeds))
		return json_incref(seeds);
	write_new(s, PAPER_SEED, drawn, json_object());
	return ch_read_papers(s, PAPER_SEED);
}

/* seeds is NULL to ask only whether it is in its place. */
static int enrol(struct ch_member *m, json_t *seeds, bool may_be_new, struct error *err)
{
	struct ch_session s = ch_begin(&m->shard, PAPER_SECONDS, NULL);
	json_auto_t *paper = ch_read_paper(&s, PAPER_STORE, "schema");
	json_int_t number = (json_int_t)m->shard.number + 1;
	const char *url = s.replica->endpoint.url;
	const char *seed = seeds ? json_object_iter_key(json_object_iter(seeds)) : NULL;

	if (paper && integer_at(paper, "shard") != number)
		ch_fail(&s, -EINVAL,
			"%s is shard %d of its store, but is --store number %d; keep their order, "
			"and add new shards at the end",
			url, (int)integer_at(paper, "shard"), (int)number);
	if (paper && seeds && !json_object_get(seeds, text_at(paper, "store")))
		ch_fail(&s, -EINVAL, "%s is a shard of another store", url);
	if (!paper && !may_be_new)
		ch_fail(&s, -EINVAL,
			"%s is empty, and so not the store's shard %d; restore that, or see "
			"docs/clickhouse.md to go on without its data",
			url, (int)number);
	if (seeds && integer_at(paper, "version") < CH_SCHEMA_VERSION)
		write_new(&s, PAPER_STORE, "schema",
			  json_pack("{si sI ss}", "version", CH_SCHEMA_VERSION, "shard", number,
				    "store", seed));
	return ch_end(&s, err);
}

static int64_t count_shards(json_t *layouts)
{
	int64_t most = 0;
	const char *name;
	json_t *one;

	json_object_foreach(layouts, name, one)
		most = MAX(most, integer_at(one, "shards"));
	return most;
}

static void add_layout(struct ch_session *s, size_t shards, bool is_first)
{
	g_autofree char *name = g_strdup_printf("%03zu", shards);
	int64_t since_ns = is_first ? 0 : unix_ns() + NOTICE_NS;

	write_new(s, PAPER_LAYOUT, name,
		  json_pack("{sI sI}", "since_ns", (json_int_t)since_ns, "shards",
			    (json_int_t)shards));
	if (!is_first && s->rc == 0)
		log_info("the store has %zu shards for batches from %s on", shards,
			 format_time(since_ns).text);
}

int ch_settle_layout(struct ch_store *store, struct error *err)
{
	struct ch_session s = ch_begin(&store->members->shard, PAPER_SECONDS, NULL);
	json_auto_t *layouts = ch_read_papers(&s, PAPER_LAYOUT);
	int64_t had = count_shards(layouts);
	int rc = ch_end(&s, err);

	/* Nothing is written until all are seen to be in their places. */
	for (size_t i = 0; rc == 0 && i < store->n_members; i++)
		rc = enrol(&store->members[i], NULL, (int64_t)i >= had, err);
	if (rc < 0 || (rc = check_count(store, had, err)) < 0)
		return rc;

	json_auto_t *seeds = settle_seeds(&s);
	const char *seed = json_object_iter_key(json_object_iter(seeds));

	if (!seed)
		return s.rc < 0 ? ch_end(&s, err) : error_set(err, -EIO, "it keeps no insert");
	store->seed = XXH3_64bits(seed, strlen(seed));
	for (size_t i = store->n_members; rc == 0 && i-- > 0;)
		rc = enrol(&store->members[i], seeds, true, err);
	if (rc == 0 && had < (int64_t)store->n_members)
		add_layout(&s, store->n_members, had == 0);
	if (rc < 0 || (rc = ch_end(&s, err)) < 0)
		return rc;
	return ch_refresh_layout(store, err);
}
