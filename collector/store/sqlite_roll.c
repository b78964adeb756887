/*
 * Makes roll-ups: parts of minutes from batches, and each level from the one below. A source is
 * `pending` until the transaction that adds its sums, so a query finds it in just one place.
 */
#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "collector/store/sqlite_ids.h"
#include "collector/store/sqlite_scan.h"

/* These bound one turn's memory, and how long it holds up the writer. */
#define MOST_CELLS 120000
#define MOST_BYTES (8 << 20)
#define MOST_SOURCES 20000

struct made {
	enum shape shape;
	json_t *labels; /* or NULL, and then label_set */
	int64_t label_set, period_ns;
	GBytes *cells;
};

struct turn {
	struct reader reader;
	struct unrolled due;
	GArray *sources; /* ids */
	GArray *made;
	int64_t kept_ns, newest_ns; /* when the oldest and the newest of the batches came */
	size_t bytes;
};

static void made_clear(void *made)
{
	json_decref(((struct made *)made)->labels);
	g_bytes_unref(((struct made *)made)->cells);
}

/* The first period from ?1 on that has pending sources, and when its oldest and newest came. */
/* clang-format off */
#define NEXT_PERIOD(time, newest, pending)                                                         \
	"WITH p AS MATERIALIZED (SELECT " time " / ?2 * ?2 AS ns " pending                         \
	"  AND " time " >= ?1 ORDER BY " time " LIMIT 1) "                                         \
	"SELECT ns, min(kept_ns), max(newest), count(*) FROM p,"                                             \
	"  (SELECT " time " AS at, kept_ns, " newest " AS newest " pending ") "                    \
	"WHERE at >= ns AND at < ns + ?2 GROUP BY ns"
/* clang-format on */
#define PENDING_BATCHES "FROM batches INDEXED BY pending_batches WHERE pending"
#define PENDING_ROLLUPS "FROM rollups INDEXED BY pending_rollups WHERE pending AND level = ?3"

static bool find_due(struct turn *turn, enum level level, const struct tending *t, int64_t clock_ns)
{
	static const char of_batches[] = NEXT_PERIOD("start_ns", "kept_ns", PENDING_BATCHES);
	static const char of_rollups[] = NEXT_PERIOD("period_ns", "newest_ns", PENDING_ROLLUPS);
	struct sql *sql = turn->reader.sql;
	int64_t length = level_period_ns[level];

	for (int64_t from = 0;; from = turn->due.period_ns + length) {
		sqlite3_stmt *q = level == LEVEL_PART
					  ? sql_query(sql, of_batches, "ii", from, length)
					  : sql_query(sql, of_rollups, "iii", from, length,
						      (int64_t)level - 1);

		if (!sql_row(sql, q))
			return false;
		turn->kept_ns = sqlite3_column_int64(q, 1);
		turn->newest_ns = sqlite3_column_int64(q, 2);
		turn->due = (struct unrolled){ level, sqlite3_column_int64(q, 0),
					       clock_ns - turn->kept_ns, clock_ns - turn->newest_ns,
					       sqlite3_column_int64(q, 3) };
		if (rollup_is_due(&turn->due, t))
			return true;
	}
}

static int by_rollup_then_function(const void *pa, const void *pb)
{
	const struct cell_key *a = &(*(struct cell_sums *const *)pa)->key;
	const struct cell_key *b = &(*(struct cell_sums *const *)pb)->key;

	if (a->time_ns != b->time_ns)
		return COMPARE(a->time_ns, b->time_ns);
	if (a->labels != b->labels)
		return COMPARE(a->labels, b->labels);
	return COMPARE(a->function, b->function);
}

/* Failing would stop all roll-ups at this source, for as long as it is kept. */
static void leave_out(const struct turn *turn)
{
	if (turn->reader.sql->rc == 0)
		log_warn(DAMAGED_SAMPLES "; the roll-up of %s lacks them",
			 format_time(turn->due.period_ns).text);
}

static void pack_minutes(struct turn *turn, struct scan *s)
{
	GPtrArray *all = s->cells.all;
	struct cell_sums **sums = (struct cell_sums **)all->pdata;

	g_ptr_array_sort(all, by_rollup_then_function);
	for (guint first = 0, end = 0; first < all->len; first = end) {
		const struct cell_key *key = &sums[first]->key;

		while (end < all->len && sums[end]->key.time_ns == key->time_ns &&
		       sums[end]->key.labels == key->labels)
			end++;

		struct made made = { s->shape,
				     json_incref(json_array_get(s->labels, key->labels - 1)), 0,
				     key->time_ns, cells_pack(sums + first, end - first) };
		g_array_append_val(turn->made, made);
	}
}

/* A batch's last samples may be of the next minute, and make small roll-ups of that. */
static void read_batches(struct turn *turn)
{
	static const char query[] =
		"SELECT " BLOCK_COLUMNS ", b.id FROM batches b INDEXED BY pending_batches"
		"  CROSS JOIN blocks k ON k.batch = b.id "
		"WHERE pending AND start_ns >= ?1 AND start_ns < ?1 + ?2";
	struct sql *sql = turn->reader.sql;
	sqlite3_stmt *q = sql_query(sql, query, "ii", turn->due.period_ns, MINUTE);
	struct grouping groupings[SHAPES];
	struct scan scans[SHAPES];

	for (enum shape i = 0; i < SHAPES; i++) {
		groupings[i] = shape_grouping(i);
		scan_init(&scans[i], &turn->reader, &groupings[i], i);
	}
	while (scans[SHAPE_FUNCTIONS].cells.all->len + scans[SHAPE_HOSTS].cells.all->len <
		       MOST_CELLS &&
	       turn->sources->len < MOST_SOURCES && sql_row(sql, q)) {
		if (!scan_block(scans, SHAPES, q, 0, INT64_MAX))
			leave_out(turn);
		g_array_append_vals(turn->sources, &(int64_t){ sqlite3_column_int64(q, 3) }, 1);
	}
	for (enum shape i = 0; i < SHAPES; i++) {
		pack_minutes(turn, &scans[i]);
		scan_clear(&scans[i]);
	}
}

/* q is at the first source of one shape and label set. Returns whether it is at another's. */
static bool merge_one(struct turn *turn, sqlite3_stmt *q)
{
	struct sql *sql = turn->reader.sql;
	struct made made = { sqlite3_column_int(q, 0), NULL, sqlite3_column_int64(q, 1),
			     turn->due.period_ns };
	struct grouping by = shape_grouping(made.shape);
	struct cells cells;
	bool more;

	cells_init(&cells, &by);
	do {
		int64_t id = sqlite3_column_int64(q, 2);
		sqlite3_stmt *row =
			sql_query(sql, "SELECT cells FROM rollups WHERE id = ?", "i", id);
		const void *packed = sql_row(sql, row) ? sqlite3_column_blob(row, 0) : NULL;

		if (!cells_add_packed(&cells, (struct cell_key){ 0 }, packed,
				      (size_t)sqlite3_column_bytes(row, 0)))
			leave_out(turn);
		g_array_append_val(turn->sources, id);
		more = sql_row(sql, q);
	} while (more && cells.all->len < MOST_CELLS &&
		 sqlite3_column_int(q, 0) == (int)made.shape &&
		 sqlite3_column_int64(q, 1) == made.label_set);
	g_ptr_array_sort(cells.all, by_rollup_then_function);
	made.cells = cells_pack((struct cell_sums **)cells.all->pdata, cells.all->len);
	turn->bytes += g_bytes_get_size(made.cells);
	g_array_append_val(turn->made, made);
	cells_clear(&cells);
	return more;
}

static void read_rollups(struct turn *turn)
{
	static const char query[] = "SELECT shape, label_set, id " PENDING_ROLLUPS
				    " AND period_ns >= ?1 AND period_ns < ?1 + ?2 ORDER BY 1, 2";
	sqlite3_stmt *q = sql_query(turn->reader.sql, query, "iii", turn->due.period_ns,
				    level_period_ns[turn->due.level], (int64_t)turn->due.level - 1);
	bool more = sql_row(turn->reader.sql, q);

	while (more && turn->bytes < MOST_BYTES && turn->sources->len < MOST_SOURCES)
		more = merge_one(turn, q);
}

static int64_t hold_labels(struct sqlite_store *s, const json_t *labels)
{
	int64_t id = ids_of_label_set(s->ids, labels);

	sql_run(s->writer, "UPDATE label_sets SET in_rollups = 1 WHERE id = ? AND NOT in_rollups",
		"i", id);
	return id;
}

static int write_turn(struct sqlite_store *s, const struct turn *turn, struct error *err)
{
	enum level level = turn->due.level;

	pthread_mutex_lock(&s->write_lock);

	struct sql *sql = sqlite_begin(s);
	ARRAY_EACH(const struct made, m, turn->made) {
		size_t len;
		const void *cells = g_bytes_get_data(m->cells, &len);

		sql_run(sql, "INSERT INTO rollups VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
			"iiiiiiib", (int64_t)m->shape, (int64_t)level, m->period_ns,
			m->labels ? hold_labels(s, m->labels) : m->label_set, turn->kept_ns,
			turn->newest_ns, (int64_t)(level != LEVEL_HOUR), cells, len);
		s->books.hour_bytes += level == LEVEL_HOUR ? (int64_t)len + ROLLUP_ROW_BYTES : 0;
	}
	ids_take_added(s->ids); /* they are no host's doing */
	ARRAY_EACH(const int64_t, id, turn->sources)
		sql_run(sql,
			level == LEVEL_PART     ? "UPDATE batches SET pending = 0 WHERE id = ?"
			: level == LEVEL_MINUTE ? "DELETE FROM rollups WHERE id = ?"
						: "UPDATE rollups SET pending = 0 WHERE id = ?",
			"i", *id);
	s->books.status.unrolled -= level == LEVEL_PART ? turn->sources->len : 0;

	int rc = sqlite_commit(s, err);
	pthread_mutex_unlock(&s->write_lock);
	return rc;
}

static int roll_level(struct sqlite_store *s, enum level level, const struct tending *t, bool *more,
		      struct error *err)
{
	g_autoptr(GArray) sources = ARRAY_OF(int64_t);
	g_autoptr(GArray) made = ARRAY_OF(struct made);
	struct turn turn = { .sources = sources, .made = made };

	g_array_set_clear_func(made, made_clear);
	reader_begin(&turn.reader, &s->store, NULL);
	if (find_due(&turn, level, t, sqlite_books(s).clock_ns))
		(level == LEVEL_PART ? read_batches : read_rollups)(&turn);

	int rc = reader_end(&turn.reader, err);
	*more = sources->len > 0;
	if (rc == 0 && *more)
		rc = write_turn(s, &turn, err);
	return rc < 0 ? error_wrap(err, rc, "cannot make a roll-up") : 0;
}

/* Finer periods go first, or a longer one would be made in many small parts. */
int sqlite_roll(struct sqlite_store *s, const struct tending *t, bool *more, struct error *err)
{
	int rc = 0;

	*more = false;
	for (enum level level = LEVEL_PART; rc == 0 && !*more && level < LEVELS; level++)
		rc = roll_level(s, level, t, more, err);
	return rc;
}
