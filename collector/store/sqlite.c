/* The SQLite engine: one connection that writes, and one more for each query. */
#include "collector/store/sqlite.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "collector/store/admission.h"
#include "collector/store/sqlite_ids.h"

#define MAX_LOG_BYTES (256 << 20)

static int64_t pragma(struct sql *sql, const char *text)
{
	return sql_number(sql, sql_query(sql, text, ""));
}

struct books sqlite_books(struct sqlite_store *s)
{
	pthread_mutex_lock(&s->lock);

	struct books books = s->committed;
	pthread_mutex_unlock(&s->lock);
	return books;
}

struct sql *sqlite_begin(struct sqlite_store *s)
{
	sql_exec(s->writer, "BEGIN IMMEDIATE");
	return s->writer;
}

int sqlite_commit(struct sqlite_store *s, struct error *err)
{
	struct sql *sql = s->writer;
	struct books *b = &s->books;

	sql_run(sql,
		"UPDATE books SET (clock_ns, longest_ns, hour_bytes, unrolled, expired,"
		"  detail_since_ns) = (?, ?, ?, ?, ?, ?)",
		"iiiiii", b->clock_ns, b->longest_ns, b->hour_bytes, b->status.unrolled,
		b->status.expired, b->status.detail_since_ns);
	b->status.bytes = pragma(sql, "PRAGMA page_size") *
			  (pragma(sql, "PRAGMA page_count") - pragma(sql, "PRAGMA freelist_count"));
	sql_exec(sql, "COMMIT");

	int rc = sql_result(sql, err);
	pthread_mutex_lock(&s->lock);
	s->committed.clock_ns = b->clock_ns;
	if (rc == 0)
		s->committed = *b;
	*b = s->committed;
	pthread_mutex_unlock(&s->lock);
	if (rc < 0)
		ids_forget(s->ids);
	return rc;
}

/* Queries that overlap without a pause would keep SQLite from ever starting its log anew. */
static void shorten_log(struct sqlite_store *s, int64_t clock_ns)
{
	g_autofree char *path = g_strconcat(s->path, "-wal", NULL);
	struct stat log;

	if (clock_ns < s->checkpointed_ns + MINUTE || stat(path, &log) < 0 ||
	    log.st_size < MAX_LOG_BYTES)
		return;
	s->checkpointed_ns = clock_ns;
	pthread_rwlock_wrlock(&s->snapshots);
	pthread_mutex_lock(&s->write_lock);
	sqlite3_wal_checkpoint(s->writer->db, NULL);
	pthread_mutex_unlock(&s->write_lock);
	pthread_rwlock_unlock(&s->snapshots);
}

static int advance_clock(struct sqlite_store *s, int64_t elapsed_ns, struct error *err)
{
	int rc = 0;

	pthread_mutex_lock(&s->write_lock);

	int64_t before = s->books.clock_ns, now = s->books.clock_ns += elapsed_ns;
	if (now / HOUR != before / HOUR) {
		ids_set_hour(s->ids, now / HOUR);
		g_hash_table_remove_all(s->spent);
	}
	if (now / MINUTE != before / MINUTE) {
		sqlite_begin(s);
		rc = sqlite_commit(s, err);
	}
	pthread_mutex_lock(&s->lock);
	s->committed.clock_ns = now;
	pthread_mutex_unlock(&s->lock);
	pthread_mutex_unlock(&s->write_lock);
	if (s->path)
		shorten_log(s, now);
	return rc;
}

/* Each part is tried whatever became of the last, since removing may be what mends a full disk. */
static int tend(struct store *store, const struct tending *t, bool *more, struct error *err)
{
	struct sqlite_store *s = (struct sqlite_store *)store;
	bool rolled = false, expired = false;
	int aged = advance_clock(s, t->elapsed_ns, err);
	int rolling = sqlite_roll(s, t, &rolled, err);
	int expiring = sqlite_expire(s, t, rolling == 0 && rolled, &expired, err);

	*more = (rolling == 0 && rolled) || (expiring == 0 && expired);
	return MIN(aged, MIN(rolling, expiring));
}

static struct store_status status(struct store *store)
{
	return sqlite_books((struct sqlite_store *)store).status;
}

static void interrupt(struct store *store)
{
	((struct sqlite_store *)store)->interrupted = true;
}

static void sqlite_close(struct store *store)
{
	struct sqlite_store *s = (struct sqlite_store *)store;

	ids_free(s->ids);
	sql_close(s->writer);
	g_hash_table_unref(s->spent);
	g_ptr_array_unref(s->arriving);
	pthread_mutex_destroy(&s->write_lock);
	pthread_mutex_destroy(&s->lock);
	pthread_rwlock_destroy(&s->snapshots);
	g_free(s->path);
	g_free(s);
}

static struct books read_books(struct sql *sql)
{
	sqlite3_stmt *q = sql_query(
		sql,
		"SELECT clock_ns, longest_ns, hour_bytes, page_size * (page_count - freelist_count),"
		"  unrolled, expired, detail_since_ns, upgraded "
		"FROM books, pragma_page_size, pragma_page_count, pragma_freelist_count",
		"");

	if (!sql_row(sql, q))
		sql_fail(sql, -EIO, "the store is damaged: its books are missing");
	return (struct books){ sqlite3_column_int64(q, 0),
			       sqlite3_column_int64(q, 1),
			       sqlite3_column_int64(q, 2),
			       { sqlite3_column_int64(q, 3), sqlite3_column_int64(q, 4),
				 sqlite3_column_int64(q, 5), sqlite3_column_int64(q, 6),
				 sqlite3_column_int(q, 7) } };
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
		.deliveries = sqlite_deliveries,
		.modules = sqlite_modules,
		.tend = tend,
		.status = status,
		.interrupt = interrupt,
		.close = sqlite_close,
	};
	g_autoptr(Sql) sql =
		sql_open(path ? path : ":memory:", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);

	sqlite_prepare_schema(sql);
	/* Readers then never block the writer, and a commit is on disk before its answer. */
	sql_exec(sql, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
		      "PRAGMA wal_autocheckpoint = 12000; PRAGMA journal_size_limit = 67108864;"
		      "PRAGMA cache_size = -65536");

	struct books books = read_books(sql);
	int rc = sql_result(sql, err);
	if (rc < 0)
		return error_wrap(err, rc, "cannot open the store %s", path ? path : "in memory");

	struct sqlite_store *s = g_new(struct sqlite_store, 1);
	*s = (struct sqlite_store){
		.store = { &ops, DEFAULT_QUOTA },
		.path = g_strdup(path),
		.write_lock = PTHREAD_MUTEX_INITIALIZER,
		.books = books,
		.ids = ids_new(sql, books.clock_ns / HOUR),
		.spent = spending_new(),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.arriving = g_ptr_array_new(),
		.committed = books,
		.snapshots = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
	};
	s->writer = g_steal_pointer(&sql);
	*out = &s->store;
	return 0;
}

int store_copy_sqlite(const char *from, const char *to, struct error *err)
{
	g_autoptr(Sql) source = sql_open(from, SQLITE_OPEN_READONLY);

	if (sql_result(source, err) < 0)
		return error_wrap(err, -EIO, "cannot read %s", from);

	g_autoptr(Sql) copy = sql_open(to, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
	if (sql_result(copy, err) < 0)
		return error_wrap(err, -EIO, "cannot write %s", to);

	/* One step is one snapshot; with several, each commit would start it over. */
	sqlite3_backup *backup = sqlite3_backup_init(copy->db, "main", source->db, "main");
	int code = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy->db);

	sqlite3_backup_finish(backup);
	return code == SQLITE_DONE
		       ? 0
		       : error_set(err, -EIO, "cannot copy %s: %s", from, sqlite3_errstr(code));
}
