/* One query's snapshot, and which label sets it selects. */
#include <string.h>

#include "base/clock.h"
#include "collector/store/rollup.h"
#include "collector/store/sqlite.h"

#define STEPS_BETWEEN_CHECKS 2000

json_t *reader_json(struct reader *r, const char *text)
{
	json_t *json = json_loads(text, 0, NULL);

	if (!json)
		sql_fail(r->sql, -EIO, "the store is damaged: it holds text that should be JSON");
	return json ? json : json_object();
}

/* Lasts until the next call. */
static const char *text_of(struct reader *r, int64_t label_set)
{
	sqlite3_stmt *q =
		sql_query(r->sql, "SELECT labels FROM label_sets WHERE id = ?", "i", label_set);

	return sql_row(r->sql, q) ? sql_text(q, 0) : "";
}

json_t *reader_load_labels(struct reader *r, int64_t label_set)
{
	return reader_json(r, text_of(r, label_set));
}

json_t *reader_labels(struct reader *r, int64_t label_set)
{
	json_t *labels = g_hash_table_lookup(r->label_sets, GSIZE_TO_POINTER(label_set));

	if (!labels)
		g_hash_table_insert(r->label_sets, GSIZE_TO_POINTER(label_set),
				    labels = reader_load_labels(r, label_set));
	return labels;
}

sqlite3_stmt *sqlite_function(struct reader *r, int64_t id)
{
	sqlite3_stmt *q =
		sql_query(r->sql,
			  "SELECT f.name, m.name, f.start, m.identity, m.kernel, m.id "
			  "FROM functions f JOIN modules m ON m.id = f.module WHERE f.id = ?",
			  "i", id);

	if (!sql_row(r->sql, q))
		sql_fail(r->sql, -EIO, "the store is damaged: a function is missing");
	return q;
}

static json_t *load_counters(struct reader *r, json_t *cache, int64_t id)
{
	g_autofree char *key = g_strdup_printf("%" G_GINT64_FORMAT, id);

	if (!json_object_get(cache, key)) {
		sqlite3_stmt *q = sql_query(
			r->sql, "SELECT counters FROM counter_sets WHERE id = ?", "i", id);

		json_object_set_new(cache, key,
				    reader_json(r, sql_row(r->sql, q) ? sql_text(q, 0) : ""));
	}
	return json_object_get(cache, key);
}

json_t *sqlite_counter_set(struct reader *r, json_t *cache, int64_t id)
{
	json_t *set = load_counters(r, cache, id), *schedule = json_object_get(set, "schedule");

	if (json_is_integer(schedule) && json_integer_value(schedule) < id) {
		json_object_set(set, "schedule",
				load_counters(r, cache, json_integer_value(schedule)));
	} else if (!schedule && !json_object_get(set, "exact")) {
		/* Stores may hold sets without one: a single group, which has all the turns. */
		json_object_set_new(set, "share", json_real(1));
		json_object_set_new(set, "schedule",
				    json_pack("{s[o] sO*}", "groups", json_copy(set), "missing",
					      json_object_get(set, "missing")));
	}
	return set;
}

static bool judge(struct reader *r, int64_t label_set)
{
	const char *text = text_of(r, label_set);

	/* Parsing is the slow part, and most sets lack a value that is asked for. */
	for (guint i = 0; *text && i < r->needles->len; i++)
		if (!strstr(text, r->needles->pdata[i]))
			return false;

	json_auto_t *labels = reader_json(r, text);
	return selection_matches(r->selection, labels);
}

static bool selects_all(const struct reader *r)
{
	return !r->selection || r->selection->matchers->len == 0;
}

bool reader_selects(struct reader *r, int64_t label_set)
{
	if (selects_all(r))
		return true;

	int verdict =
		GPOINTER_TO_INT(g_hash_table_lookup(r->verdicts, GSIZE_TO_POINTER(label_set)));
	if (!verdict) {
		verdict = 1 + judge(r, label_set);
		g_hash_table_insert(r->verdicts, GSIZE_TO_POINTER(label_set),
				    GINT_TO_POINTER(verdict));
	}
	return verdict - 1;
}

static void selected(sqlite3_context *call, int argc, sqlite3_value **argv)
{
	sqlite3_result_int(call,
			   reader_selects(sqlite3_user_data(call), sqlite3_value_int64(argv[0])));
}

static void selects_by(sqlite3_context *call, int argc, sqlite3_value **argv)
{
	const struct reader *r = sqlite3_user_data(call);

	sqlite3_result_text(call,
			    selects_all(r)                                ? "nothing"
			    : shape_can_select(SHAPE_HOSTS, r->selection) ? "services"
									  : "tasks",
			    -1, SQLITE_STATIC);
}

static int must_stop(void *reader)
{
	struct reader *r = reader;

	if (r->store->interrupted)
		sql_fail(r->sql, -ECANCELED, "the collector is stopping");
	else if (monotonic_ns() > r->deadline_ns)
		sql_fail(r->sql, -ETIME,
			 "the query passed the limit of " G_STRINGIFY(
				 READER_SECONDS) " seconds; ask for less time or fewer hosts");
	return r->sql->rc < 0;
}

static void add_needles(const struct selection *selection, GPtrArray *needles)
{
	ARRAY_EACH(const struct label_test, test, selection->matchers) {
		json_auto_t *value = json_string(test->value);

		if (value && *test->value && !test->negated && !test->regex)
			g_ptr_array_add(needles, json_dumps(value, JSON_ENCODE_ANY));
	}
}

void reader_begin(struct reader *r, struct store *store, const struct selection *selection)
{
	struct sqlite_store *s = (struct sqlite_store *)store;

	pthread_rwlock_rdlock(&s->snapshots);
	*r = (struct reader){
		.store = s,
		.sql = s->path ? sql_open(s->path, SQLITE_OPEN_READONLY) : s->writer,
		.selection = selection,
		.deadline_ns = monotonic_ns() + READER_SECONDS * SECOND,
		.needles = g_ptr_array_new_with_free_func(g_free),
		.verdicts = g_hash_table_new(NULL, NULL),
		.label_sets = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)json_decref),
	};
	if (selection)
		add_needles(selection, r->needles);
	if (r->sql->rc < 0)
		return;
	sqlite3_create_function(r->sql->db, "selected", 1, SQLITE_UTF8, r, selected, NULL, NULL);
	sqlite3_create_function(r->sql->db, "selects_by", 0, SQLITE_UTF8 | SQLITE_DETERMINISTIC, r,
				selects_by, NULL, NULL);
	if (s->path)
		sqlite3_progress_handler(r->sql->db, STEPS_BETWEEN_CHECKS, must_stop, r);
	sql_exec(r->sql, "BEGIN");
}

int reader_end(struct reader *r, struct error *err)
{
	if (r->sql->db)
		sqlite3_progress_handler(r->sql->db, 0, NULL, NULL);

	int rc = sql_result(r->sql, err);
	g_ptr_array_unref(r->needles);
	g_hash_table_unref(r->verdicts);
	g_hash_table_unref(r->label_sets);
	if (r->store->path)
		sql_close(r->sql);
	pthread_rwlock_unlock(&r->store->snapshots);
	return rc;
}
