/* Retention. Data goes in the order in which it came, so no host's clock has a say. */
#include "base/clock.h"
#include "collector/store/rollup.h"
#include "collector/store/sqlite.h"

/* These bound how long one turn holds up the writer. */
#define MOST_BATCHES 200
#define MOST_ROLLUPS 1000
#define MOST_IDS 50000

#define OF_BATCHES(table) "DELETE FROM " table " WHERE batch <= ?"

/* A batch that ended by the time ?2 is refused from now on. Later ones must be remembered. */
static void remove_batches_to(struct sqlite_store *s, int64_t last)
{
	static const char *const removals[] = {
		OF_BATCHES("blocks"),
		OF_BATCHES("batch_labels"),
		OF_BATCHES("batch_services"),
		OF_BATCHES("overhead"),
		OF_BATCHES("losses"),
		OF_BATCHES("steps"),
		"DELETE FROM batches WHERE id <= ?",
	};
	struct store_status *status = &s->books.status;
	struct sql *sql = s->writer;
	sqlite3_stmt *q = sql_query(sql,
				    "SELECT count(*), sum(pending), max(min(end_ns, received_ns)) "
				    "FROM batches WHERE id <= ?",
				    "i", last);

	sql_row(sql, q);
	status->expired += sqlite3_column_int64(q, 0);
	status->unrolled -= sqlite3_column_int64(q, 1);
	status->detail_since_ns = MAX(status->detail_since_ns, sqlite3_column_int64(q, 2));
	sqlite3_reset(q);
	sql_run(sql,
		"INSERT INTO forgotten SELECT run, sequence, end_ns FROM batches NOT INDEXED "
		"WHERE id <= ?1 AND end_ns > ?2",
		"ii", last, status->detail_since_ns);
	sql_run(sql, "DELETE FROM forgotten WHERE end_ns <= ?", "i", status->detail_since_ns);
	sql_run(sql,
		"INSERT INTO runs SELECT run, sequence, ?2 FROM batches WHERE id <= ?1 ON CONFLICT (run)"
		" DO UPDATE SET expired = max(expired, excluded.expired), kept_ns = ?2",
		"ii", last, s->books.clock_ns);
	for (size_t i = 0; i < G_N_ELEMENTS(removals); i++)
		sql_run(sql, removals[i], "i", last);
}

static int64_t ask(struct sql *sql, const char *query, int64_t first, int64_t second)
{
	return sql_number(sql, sql_query(sql, query, "ii", first, second));
}

static bool remove_batches(struct sqlite_store *s, int64_t before_ns, int64_t most)
{
	int64_t last =
		ask(s->writer,
		    "SELECT max(id) FROM (SELECT id, kept_ns FROM batches ORDER BY id LIMIT ?2)"
		    " WHERE kept_ns < ?1",
		    before_ns, most);

	if (last)
		remove_batches_to(s, last);
	return last;
}

static bool remove_rollups(struct sqlite_store *s, enum level level, int64_t before_ns)
{
	sqlite3_stmt *q = sql_query(
		s->writer,
		"DELETE FROM rollups WHERE id IN (SELECT id FROM rollups"
		"  WHERE level = ? AND kept_ns < ? ORDER BY kept_ns LIMIT ?) RETURNING length(cells)",
		"iii", (int64_t)level, before_ns, (int64_t)MOST_ROLLUPS);
	bool any = false;

	for (; sql_row(s->writer, q); any = true)
		s->books.hour_bytes -= level == LEVEL_HOUR ? sqlite3_column_int64(q, 0) : 0;
	return any;
}

/* The oldest data of each kind; the clock if there is none. */
static int64_t oldest_batch_ns(struct sqlite_store *s)
{
	return sql_number(s->writer, sql_query(s->writer,
					       "SELECT ifnull((SELECT kept_ns FROM batches"
					       "  ORDER BY id LIMIT 1), ?)",
					       "i", s->books.clock_ns));
}

static int64_t oldest_rollup_ns(struct sqlite_store *s, enum level level)
{
	return ask(s->writer, "SELECT ifnull(min(kept_ns), ?2) FROM rollups WHERE level = ?1",
		   level, s->books.clock_ns);
}

/* Each of these removes one kind of thing, if there is any to remove. */

static bool remove_by_age(struct sqlite_store *s, const struct retention *r)
{
	int64_t now = s->books.clock_ns;

	return remove_batches(s, now - r->detail_ns, MOST_BATCHES) ||
	       remove_rollups(s, LEVEL_HOUR, now - r->hours_ns);
}

/* Short roll-ups last as long as their batches do. Before any has gone, their ages are alike. */
static bool remove_short_rollups(struct sqlite_store *s)
{
	int64_t before_ns = oldest_batch_ns(s);

	return remove_rollups(s, LEVEL_MINUTE, before_ns) ||
	       remove_rollups(s, LEVEL_TEN_MINUTES, before_ns);
}

/* Hour roll-ups may have half of the room, and more while batches do not need it. */
static bool remove_by_size(struct sqlite_store *s, const struct retention *r)
{
	int64_t batches = sql_number(
		s->writer,
		sql_query(s->writer,
			  "SELECT (SELECT max(id) FROM batches) - (SELECT min(id) FROM batches)",
			  ""));

	if (s->books.status.bytes <= r->max_bytes)
		return false;
	return (s->books.hour_bytes <= r->max_bytes / 2 &&
		remove_batches(s, INT64_MAX, CLAMP(batches / 50, 1, MOST_BATCHES))) ||
	       remove_rollups(s, LEVEL_HOUR, oldest_rollup_ns(s, LEVEL_HOUR) + 1);
}

#define UNUSED(table)                                                                              \
	{                                                                                          \
		"SELECT max(id) FROM " table,                                                      \
			"DELETE FROM " table " WHERE used < ?1 AND id >= ?2 AND id < ?2 + ?3"      \
	}

/* A part of one table in each call, of all that no data from that hour on refers to. */
static void sweep(struct sqlite_store *s, int64_t hour)
{
	static const char *const tables[][2] = { UNUSED("functions"), UNUSED("modules"),
						 UNUSED("label_sets"), UNUSED("counter_sets") };
	struct sweep *at = &s->sweep;

	if (at->table == 0 && at->id == 0)
		at->hour = hour;
	sql_run(s->writer, tables[at->table][1], "iii", at->hour, at->id, (int64_t)MOST_IDS);
	at->id += MOST_IDS;
	if (at->id <= sql_number(s->writer, sql_query(s->writer, tables[at->table][0], "")))
		return;
	at->id = 0;
	at->table = (at->table + 1) % G_N_ELEMENTS(tables);
}

static bool remove_unused(struct sqlite_store *s, const struct retention *r)
{
	int64_t oldest_ns = MIN(oldest_batch_ns(s), oldest_rollup_ns(s, LEVEL_HOUR));
	int64_t before_ns = s->books.clock_ns - r->detail_ns;

	if (s->sweep.table == 0 && s->sweep.id == 0) {
		if (oldest_ns / HOUR <= s->sweep.hour)
			return false;
		/* A host's row refers to its labels. */
		sql_run(s->writer, "DELETE FROM hosts WHERE kept_ns < ?", "i",
			oldest_ns / HOUR * HOUR);
		sql_run(s->writer, "DELETE FROM drops WHERE kept_ns < ?", "i",
			MAX(before_ns, oldest_ns));
		sql_run(s->writer,
			"DELETE FROM runs WHERE kept_ns < ? AND NOT EXISTS"
			"  (SELECT 1 FROM batches WHERE run = runs.run)",
			"i", MAX(before_ns, oldest_ns));
	}
	sweep(s, oldest_ns / HOUR);
	return true;
}

/* The file keeps some free pages, since new data will soon want them. */
static bool shrink_file(struct sql *sql)
{
	bool is_loose = sql_number(
		sql,
		sql_query(sql,
			  "SELECT auto_vacuum = 2 AND freelist_count > 1000 + page_count / 20 FROM"
			  "  pragma_auto_vacuum, pragma_freelist_count, pragma_page_count",
			  ""));

	if (is_loose)
		sql_exec(sql, "PRAGMA incremental_vacuum(1000)");
	return is_loose;
}

int sqlite_expire(struct sqlite_store *s, const struct retention *r, bool *more, struct error *err)
{
	pthread_mutex_lock(&s->write_lock);

	struct sql *sql = sqlite_begin(s);
	*more = remove_short_rollups(s) || remove_by_age(s, r) || remove_unused(s, r) ||
		remove_by_size(s, r) || shrink_file(sql);

	/* An idle store is not written to. */
	int rc = *more ? sqlite_commit(s, err) : sql_result(sql, err);
	pthread_mutex_unlock(&s->write_lock);
	return rc < 0 ? error_wrap(err, rc, "cannot remove old data") : 0;
}
