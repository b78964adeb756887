/* The SQLite engine: one connection that writes, and one more for each query. */
#include "collector/store/sqlite.h"

static void label_set_free(void *set)
{
	json_decref(((struct label_set *)set)->labels);
	g_free(set);
}

json_t *reader_json(struct reader *r, const char *text)
{
	json_t *json = json_loads(text, 0, NULL);

	if (!json)
		sql_fail(r->sql, -EIO, "the store is damaged: it holds text that should be JSON");
	return json ? json : json_object();
}

struct label_set *reader_label_set(struct reader *r, int64_t id)
{
	struct label_set *set = g_hash_table_lookup(r->label_sets, &id);

	if (set)
		return set;

	sqlite3_stmt *q = sql_query(r->sql, "SELECT labels FROM label_sets WHERE id = ?", "i", id);
	json_t *labels = reader_json(r, sql_row(r->sql, q) ? sql_text(q, 0) : "");

	set = g_new(struct label_set, 1);
	*set = (struct label_set){ id, labels, selection_matches(r->selection, labels), 0 };
	g_hash_table_insert(r->label_sets, &set->id, set);
	return set;
}

static void selected(sqlite3_context *call, int argc, sqlite3_value **argv)
{
	struct reader *r = sqlite3_user_data(call);

	sqlite3_result_int(call,
			   r->selection->matchers->len == 0 ||
				   reader_label_set(r, sqlite3_value_int64(argv[0]))->selected);
}

void reader_begin(struct reader *r, struct store *store, const struct selection *selection)
{
	const struct sqlite_store *s = (struct sqlite_store *)store;

	*r = (struct reader){
		.sql = s->path ? sql_open(s->path, SQLITE_OPEN_READONLY) : s->writer,
		.borrowed = !s->path,
		.selection = selection,
		.label_sets =
			g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, label_set_free),
	};
	if (r->sql->rc == 0)
		sqlite3_create_function(r->sql->db, "selected", 1, SQLITE_UTF8, r, selected, NULL,
					NULL);
	sql_exec(r->sql, "BEGIN");
}

int reader_end(struct reader *r, struct error *err)
{
	int rc = sql_result(r->sql, err);

	g_hash_table_unref(r->label_sets);
	if (!r->borrowed)
		sql_close(r->sql);
	return rc;
}

static void sqlite_close(struct store *store)
{
	struct sqlite_store *s = (struct sqlite_store *)store;

	sql_close(s->writer);
	pthread_mutex_destroy(&s->write_lock);
	g_free(s->path);
	g_free(s);
}

int store_open_sqlite(const char *path, struct store **out, struct error *err)
{
	static const struct store_ops ops = {
		.add = sqlite_add,
		.cells = sqlite_cells,
		.runs = sqlite_runs,
		.bill = sqlite_bill,
		.losses = sqlite_losses,
		.label_sets = sqlite_label_sets,
		.modules = sqlite_modules,
		.close = sqlite_close,
	};
	g_autoptr(Sql) sql =
		sql_open(path ? path : ":memory:", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);

	sqlite_prepare_schema(sql);
	/* Readers then never block the writer, and a commit is on disk before it is acknowledged.
	 */
	sql_exec(sql, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");

	int rc = sql_result(sql, err);
	if (rc < 0)
		return error_wrap(err, rc, "cannot open the store %s", path ? path : "in memory");

	struct sqlite_store *s = g_new(struct sqlite_store, 1);
	*s = (struct sqlite_store){
		{ &ops }, g_strdup(path), g_steal_pointer(&sql), PTHREAD_MUTEX_INITIALIZER
	};
	*out = &s->store;
	return 0;
}
