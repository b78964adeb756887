/* Retention. Data goes in the order in which it came, so no host's clock has a say. */
#include "base/clock.h"
#include "collector/store/rollup.h"
#include "collector/store/sqlite.h"

/* These bound how long one turn holds up the writer. */
#define MOST_BATCHES 200
#define MOST_ROLLUPS 1000
#define MOST_IDS 50000

#define OF_BATCHES(table) "DELETE FROM " table " WHERE batch <= ?"

static void note_removal(struct sqlite_store *s, int64_t last)
{
	struct sql *sql = s->writer;
	int64_t since_ns = s->books.status.detail_since_ns;

	sql_run(sql,
		"INSERT INTO forgotten SELECT run, sequence, end_ns FROM batches NOT INDEXED "
		"WHERE id <= ?1 AND end_ns > ?2",
		"ii", last, since_ns);
	sql_run(sql, "DELETE FROM forgotten WHERE end_ns <= ?", "i", since_ns);
	sql_run(sql,
		"INSERT INTO runs SELECT run, sequence, ?2 FROM batches WHERE id <= ?1 "
		"ON CONFLICT (run) DO UPDATE SET expired = max(expired, excluded.expired),"
		"  kept_ns = ?2",
		"ii", last, s->books.clock_ns);
	sql_run(sql,
		"UPDATE drops SET expired = expired + (SELECT count(*) FROM batches"
		"  WHERE run = drops.run AND sequence BETWEEN first AND last AND +id <= ?1) "
		"WHERE run IN (SELECT run FROM batches NOT INDEXED WHERE id <= ?1)",
		"i", last);
}

/*
 * A batch that ended by detail_since_ns is refused from now on, and later ones are remembered. That
 * time cannot go back, so it is the earliest by three clocks: the host's, ours then, and ours now.
 */
static void remove_batches_to(struct sqlite_store *s, const struct tending *t, int64_t last)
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
				    "SELECT count(*), sum(pending),"
				    "  max(min(end_ns, received_ns, kept_ns + ?2)) "
				    "FROM batches WHERE id <= ?1",
				    "ii", last, t->unix_ns - s->books.clock_ns);

	sql_row(sql, q);
	status->expired += sqlite3_column_int64(q, 0);
	status->unrolled -= sqlite3_column_int64(q, 1);
	status->detail_since_ns = MAX(status->detail_since_ns, sqlite3_column_int64(q, 2));
	sqlite3_reset(q);
	note_removal(s, last);
	for (size_t i = 0; i < G_N_ELEMENTS(removals); i++)
		sql_run(sql, removals[i], "i", last);
}

static int64_t ask(struct sql *sql, const char *query, int64_t first, int64_t second)
{
	return sql_number(sql, sql_query(sql, query, "ii", first, second));
}

static bool remove_batches(struct sqlite_store *s, const struct tending *t, int64_t before_ns,
			   int64_t most)
{
	int64_t last =
		ask(s->writer,
		    "SELECT max(id) FROM (SELECT id, kept_ns FROM batches ORDER BY id LIMIT ?2)"
		    " WHERE kept_ns < ?1",
		    before_ns, most);

	if (last)
		remove_batches_to(s, t, last);
	return last;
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

/*
 * Queries take a roll-up in place of its batches, so it stays while any of them does. One that is
 * pending stays too, or the hour would lack it.
 */
static bool remove_rollups(struct sqlite_store *s, enum level level, int64_t before_ns)
{
	static const char query[] =
		"DELETE FROM rollups WHERE id IN (SELECT id FROM rollups INDEXED BY rollups_by_age"
		"  WHERE level = ?1 AND kept_ns < min(?2, ?3) AND newest_ns < ?3 AND NOT pending"
		"  ORDER BY kept_ns LIMIT ?4) RETURNING length(cells)";
	sqlite3_stmt *q = sql_query(s->writer, query, "iiii", (int64_t)level, before_ns,
				    oldest_batch_ns(s), (int64_t)MOST_ROLLUPS);
	bool any = false;

	for (; sql_row(s->writer, q); any = true)
		if (level == LEVEL_HOUR)
			s->books.hour_bytes -= sqlite3_column_int64(q, 0) + ROLLUP_ROW_BYTES;
	return any;
}

/* Each of these removes one kind of thing, if there is any to remove. */

static bool remove_by_age(struct sqlite_store *s, const struct tending *t)
{
	int64_t now = s->books.clock_ns;

	return remove_batches(s, t, now - t->retention.detail_ns, MOST_BATCHES) ||
	       remove_rollups(s, LEVEL_HOUR, now - t->retention.hours_ns);
}

static bool remove_short_rollups(struct sqlite_store *s)
{
	return remove_rollups(s, LEVEL_MINUTE, INT64_MAX) ||
	       remove_rollups(s, LEVEL_TEN_MINUTES, INT64_MAX);
}

static bool remove_oldest_hour(struct sqlite_store *s)
{
	return remove_rollups(s, LEVEL_HOUR, oldest_rollup_ns(s, LEVEL_HOUR) + 1);
}

/* Hour roll-ups and their names may have half of the room, and more while batches do not need it.
 */
static bool remove_by_size(struct sqlite_store *s, const struct tending *t)
{
	static const char count[] =
		"SELECT (SELECT max(id) FROM batches) - (SELECT min(id) FROM batches)";
	int64_t max_bytes = t->retention.max_bytes;

	if (s->books.status.bytes <= max_bytes)
		return false;
	if (s->books.hour_bytes + s->sweep.name_bytes > max_bytes / 2 && remove_oldest_hour(s))
		return true;

	int64_t batches = sql_number(s->writer, sql_query(s->writer, count, ""));
	return remove_batches(s, t, INT64_MAX, CLAMP(batches / 50, 1, MOST_BATCHES)) ||
	       remove_oldest_hour(s);
}

/* ?1 and ?2 are the hours of struct sweep. Each text is in its table and in an index. */
/* clang-format off */
#define SWEPT(table, unused, text, lasting) {                                                      \
	"DELETE FROM " table " WHERE " unused " AND id >= ?3 AND id < ?4",                         \
	"SELECT total(2 * length(" text ") + 50) FROM " table                                      \
	"  WHERE " lasting " AND id >= ?1 AND id < ?2",                                            \
	"SELECT max(id) FROM " table }
/* clang-format on */

/* Label sets of pods and threads are in no roll-up, and are too many to keep for as long. */
static const struct swept {
	const char *remove, *measure, *last_id;
} swept[] = {
	SWEPT("functions", "used < ?1", "name", "1"),
	SWEPT("modules", "used < ?1", "identity || name", "1"),
	SWEPT("label_sets",
	      "used < iif(in_rollups, ?1, ?2) AND id NOT IN (SELECT label_set FROM hosts)",
	      "labels", "in_rollups"),
	SWEPT("counter_sets", "used < ?1", "counters", "1"),
};

/* A part of one table in each call. */
static void sweep(struct sql *sql, struct sweep *at)
{
	const struct swept *table = &swept[at->table];

	sql_run(sql, table->remove, "iiii", at->hour, at->batch_hour, at->id, at->id + MOST_IDS);
	at->bytes_so_far += ask(sql, table->measure, at->id, at->id + MOST_IDS);
	at->id += MOST_IDS;
	if (at->id <= sql_number(sql, sql_query(sql, table->last_id, "")))
		return;
	at->id = 0;
	at->table = (at->table + 1) % G_N_ELEMENTS(swept);
	if (at->table == 0)
		at->name_bytes = at->bytes_so_far;
}

/* A run is remembered for as long as its host is: after any silence, what expired is no gap. */
static void remove_receipts(struct sqlite_store *s, const struct retention *r)
{
	int64_t oldest_ns = s->sweep.hour * HOUR;

	sql_run(s->writer, "DELETE FROM hosts WHERE kept_ns < ?", "i", oldest_ns);
	sql_run(s->writer, "DELETE FROM drops WHERE kept_ns < ?", "i",
		MAX(s->books.clock_ns - r->detail_ns, oldest_ns));
	sql_run(s->writer,
		"DELETE FROM runs WHERE kept_ns < ? AND NOT EXISTS"
		"  (SELECT 1 FROM batches WHERE run = runs.run)",
		"i", oldest_ns);
}

static bool remove_unused(struct sqlite_store *s, const struct retention *r)
{
	struct sweep *at = &s->sweep;

	if (at->table == 0 && at->id == 0) {
		int64_t batch_hour = oldest_batch_ns(s) / HOUR, hour = batch_hour;

		for (enum level level = LEVEL_MINUTE; level < LEVELS; level++) {
			int64_t oldest_ns = oldest_rollup_ns(s, level);

			hour = MIN(hour, oldest_ns / HOUR);
		}
		if (hour <= at->hour && batch_hour <= at->batch_hour)
			return false;
		*at = (struct sweep){ hour, batch_hour, .name_bytes = at->name_bytes };
		remove_receipts(s, r);
	}
	sweep(s->writer, at);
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

int sqlite_expire(struct sqlite_store *s, const struct tending *t, bool rollups_due, bool *more,
		  struct error *err)
{
	pthread_mutex_lock(&s->write_lock);

	struct sweep before = s->sweep;
	struct sql *sql = sqlite_begin(s);
	bool removed = remove_short_rollups(s) || (!rollups_due && remove_by_age(s, t)) ||
		       remove_unused(s, &t->retention) || remove_by_size(s, t);
	bool shrunk = !removed && shrink_file(sql);

	*more = removed || shrunk;

	/* An idle store is not written to. */
	int rc = *more ? sqlite_commit(s, err) : sql_result(sql, err);
	if (rc < 0)
		s->sweep = before;
	else if (shrunk) /* so far only in the log */
		sqlite3_wal_checkpoint(sql->db, NULL);
	pthread_mutex_unlock(&s->write_lock);
	return rc < 0 ? error_wrap(err, rc, "cannot remove old data") : 0;
}
