/* Up to version 3, a store had a row for each sample, event sample and frame. */
#include "base/log.h"
#include "collector/store/block.h"
#include "collector/store/rollup.h"
#include "collector/store/sqlite.h"
#include "collector/store/sqlite_ids.h"

#define DAMAGED "the store is damaged: a sample lacks its group or stack"
#define SIGHTING_COLUMNS "time_us, label_set, function, counter_group, stack, "

struct packer {
	struct sql *sql;
	struct ids *ids;
	int64_t batch;
	struct block_draft draft;
	GHashTable *label_sets, *groups, *nodes; /* an id to its number in the block, plus one */
	struct intern *functions;
};

static uint32_t number_of(GHashTable *numbers, int64_t id)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(numbers, GSIZE_TO_POINTER(id))) - 1;
}

static void give_number(GHashTable *numbers, int64_t id)
{
	g_hash_table_insert(numbers, GSIZE_TO_POINTER(id),
			    GUINT_TO_POINTER(g_hash_table_size(numbers) + 1));
}

static uint32_t find_label_set(struct packer *p, int64_t id)
{
	if (g_hash_table_contains(p->label_sets, GSIZE_TO_POINTER(id)))
		return number_of(p->label_sets, id);

	sqlite3_stmt *q = sql_query(p->sql, "SELECT labels FROM label_sets WHERE id = ?", "i", id);
	json_auto_t *all = sql_row(p->sql, q) ? json_loads(sql_text(q, 0), 0, NULL) : NULL;
	json_auto_t *labels = shape_labels(SHAPE_HOSTS, all);
	int64_t service = ids_of_label_set(p->ids, labels);

	sql_run(p->sql, "INSERT OR IGNORE INTO batch_services VALUES (?, ?)", "ii", p->batch,
		service);
	block_add_label_set(&p->draft, &(struct block_label_set){ id, service });
	give_number(p->label_sets, id);
	return number_of(p->label_sets, id);
}

static uint32_t find_group(struct packer *p, int64_t id)
{
	if (g_hash_table_contains(p->groups, GSIZE_TO_POINTER(id)))
		return number_of(p->groups, id);

	sqlite3_stmt *q = sql_query(
		p->sql, "SELECT probes, counter_set, share FROM groups WHERE id = ?", "i", id);
	json_auto_t *probes = sql_row(p->sql, q) ? json_loads(sql_text(q, 0), 0, NULL) : NULL;
	struct block_group g = { sqlite3_column_int64(q, 1),
				 CLAMP(json_array_size(probes), 1, BATCH_MAX_COUNTERS + 1),
				 { sqlite3_column_double(q, 2) } };

	if (!probes || p->draft.groups == BATCH_MAX_GROUPS) {
		sql_fail(p->sql, -EIO, DAMAGED);
		return 0;
	}
	for (size_t i = 0; i < g.quantities; i++) {
		json_unpack(json_array_get(probes, i), "[FF]", &g.context.probe[i],
			    &g.context.probe_error[i]);
		g.weights[i] = json_number_value(json_array_get(json_array_get(probes, i), 2));
	}
	block_add_group(&p->draft, &g);
	give_number(p->groups, id);
	return number_of(p->groups, id);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than a stack */
static uint32_t find_node(struct packer *p, int64_t id, int depth)
{
	if (id == 0 || g_hash_table_contains(p->nodes, GSIZE_TO_POINTER(id)))
		return id ? number_of(p->nodes, id) : BATCH_NO_CALLER;

	sqlite3_stmt *q = sql_query(
		p->sql, "SELECT caller, function, offset FROM frames WHERE id = ?", "i", id);
	if (!sql_row(p->sql, q) || depth > BATCH_MAX_DEPTH) {
		sql_fail(p->sql, -EIO, DAMAGED);
		return BATCH_NO_CALLER;
	}

	int64_t function = sqlite3_column_int64(q, 1);
	struct batch_node node = { .offset = (uint32_t)sqlite3_column_int64(q, 2) };
	bool added;

	node.caller = find_node(p, sqlite3_column_int64(q, 0), depth + 1);
	node.function = intern_add(p->functions, &function, sizeof(function), &added);
	if (added)
		block_add_function(&p->draft, function);
	block_add_node(&p->draft, &node);
	give_number(p->nodes, id);
	return number_of(p->nodes, id);
}

static struct sighting sighting_of(struct packer *p, sqlite3_stmt *q)
{
	struct sighting at = { sqlite3_column_int64(q, 0),
			       find_label_set(p, sqlite3_column_int64(q, 1)),
			       sqlite3_column_int64(q, 2),
			       find_group(p, sqlite3_column_int64(q, 3)) };

	at.node = find_node(p, sqlite3_column_int64(q, 4), 0);
	return at;
}

static void pack_samples(struct packer *p, int64_t first, int64_t count)
{
	static const char query[] =
		"SELECT " SIGHTING_COLUMNS "verdict, in_kernel, cut, unwatched, thread_share,"
		"  period_us, kept_us, valid_us, length_ns, c0, c1, c2, c3, c4, c5, c6, c7, c8, c9,"
		"  c10, c11 FROM samples WHERE id >= ?1 AND id < ?1 + ?2";

	for (sqlite3_stmt *q = sql_query(p->sql, query, "ii", first, count); sql_row(p->sql, q);) {
		bool has_share = sqlite3_column_type(q, 9) != SQLITE_NULL;
		struct block_sample s = { sighting_of(p, q),
					  CLAMP(sqlite3_column_int(q, 5), 0, VERDICT_OTHER),
					  sqlite3_column_int(q, 6),
					  sqlite3_column_int(q, 7),
					  sqlite3_column_int(q, 8),
					  has_share ? (float)sqlite3_column_double(q, 9) : NAN,
					  sqlite3_column_int64(q, 10),
					  sqlite3_column_int64(q, 11),
					  sqlite3_column_int64(q, 12) };

		for (int i = 0; 13 + i < sqlite3_column_count(q); i++)
			s.raw[i] = (uint64_t)sqlite3_column_int64(q, 13 + i);
		block_add_sample(&p->draft, &s);
	}
}

static void pack_events(struct packer *p, int64_t first, int64_t count)
{
	static const char query[] = "SELECT " SIGHTING_COLUMNS "counter, weight FROM events "
				    "WHERE id >= ?1 AND id < ?1 + ?2";

	for (sqlite3_stmt *q = sql_query(p->sql, query, "ii", first, count); sql_row(p->sql, q);)
		block_add_event(&p->draft,
				&(struct block_event){ sighting_of(p, q),
						       (uint32_t)sqlite3_column_int(q, 5),
						       sqlite3_column_double(q, 6) });
}

static void pack_batch(struct sql *sql, struct ids *ids, sqlite3_stmt *batch)
{
	g_autoptr(GHashTable) label_sets = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) groups = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);
	g_autoptr(Intern) functions = intern_new();
	struct packer p = {
		sql,   ids,      sqlite3_column_int64(batch, 0), .label_sets = label_sets, groups,
		nodes, functions
	};
	sqlite3_stmt *q =
		sql_query(sql, "SELECT label_set FROM batch_labels WHERE batch = ?", "i", p.batch);

	while (sql_row(sql, q))
		find_label_set(&p, sqlite3_column_int64(q, 0));
	pack_samples(&p, sqlite3_column_int64(batch, 1), sqlite3_column_int64(batch, 2));
	pack_events(&p, sqlite3_column_int64(batch, 3), sqlite3_column_int64(batch, 4));
	sqlite_add_block(sql, p.batch, &p.draft);
}

void sqlite_pack_rows(struct sql *sql)
{
	struct ids *ids = ids_new(sql, 0);
	int64_t batches = sql_number(sql, sql_query(sql, "SELECT count(*) FROM batches", ""));
	sqlite3_stmt *q = sql_query(
		sql, "SELECT id, first_sample, samples, first_event, events FROM batches", "");

	if (batches)
		log_info("upgrading the store, which has %" G_GINT64_FORMAT " batches", batches);
	while (sql_row(sql, q))
		pack_batch(sql, ids, q);
	ids_free(ids);
	sql_reset(sql);
}
