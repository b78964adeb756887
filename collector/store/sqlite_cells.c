/* Answers with cells: from roll-ups where they fit the question, and from blocks elsewhere. */
#include "collector/store/sqlite_scan.h"

#define BLOCKS_FROM(batches)                                                                       \
	"SELECT " BLOCK_COLUMNS ", iif(?3, k.stacks, NULL) FROM " batches                          \
	" CROSS JOIN blocks k ON k.batch = b.id WHERE " IS_CHOSEN
#define ROLLUPS_BY(index)                                                                          \
	"SELECT period_ns, label_set, cells FROM rollups INDEXED BY " index                        \
	" WHERE shape = ? AND level = ? AND period_ns >= ? AND period_ns < ? AND selected(label_set)"

struct name {
	int64_t id;
	struct function_name name;
};

struct answering {
	struct reader reader;
	struct scan scan;
	json_t *counter_sets; /* an object, by id */
	GHashTable *names;
	GStringChunk *texts;
};

/* A batch's last sample may lie on its very end, so one that ends as the stretch starts counts. */
static void read_blocks(struct answering *s, const struct stretch *time, const char *query)
{
	const struct grouping *by = s->scan.cells.by;
	sqlite3_stmt *row = sql_query(s->reader.sql, query, "iii", MAX(time->since_ns, 0) - 1,
				      time->until_ns, (int64_t)(by->leaf || by->stack));

	while (sql_row(s->reader.sql, row))
		if (!scan_block(&s->scan, 1, row, time->since_ns, time->until_ns))
			sql_fail(s->reader.sql, -EIO, DAMAGED_SAMPLES);
}

/* A period's sums are its own roll-ups, and whatever is pending below them. */
static void read_stretch(struct answering *s, const struct stretch *time, enum shape shape)
{
	static const char all_blocks[] = BLOCKS_FROM("batches b");
	static const char pending_blocks[] = BLOCKS_FROM(
		"batches b INDEXED BY pending_batches") " AND pending AND"
							" b.start_ns >= ?1 - (SELECT longest_ns FROM books)";
	static const char all_rollups[] = ROLLUPS_BY("rollups_by_period");
	static const char pending_rollups[] = ROLLUPS_BY("pending_rollups") " AND pending";

	for (enum level level = time->level; level != LEVEL_RAW; level--) {
		sqlite3_stmt *row = sql_query(
			s->reader.sql, level == time->level ? all_rollups : pending_rollups, "iiii",
			(int64_t)shape, (int64_t)level, time->since_ns, time->until_ns);

		while (sql_row(s->reader.sql, row))
			scan_rollup(&s->scan, row);
	}
	read_blocks(s, time, time->level == LEVEL_RAW ? all_blocks : pending_blocks);
}

static void read_all(struct answering *s, const struct selection *sel, const struct grouping *by)
{
	struct stretch cover[MAX_STRETCHES] = { { LEVEL_RAW, sel->since_ns, sel->until_ns } };
	enum shape shape = shape_for(sel, by);
	size_t n = shape == SHAPES ? 1
				   : rollup_cover(sel->since_ns, sel->until_ns, by->step_ns, cover);

	for (size_t i = 0; i < n; i++)
		read_stretch(s, &cover[i], shape);
}

/* Code that was replaced can have two names at one start, and then neither is known to be right. */
static const char *later_name(struct answering *s, int64_t module, uint64_t start)
{
	sqlite3_stmt *q =
		sql_query(s->reader.sql,
			  "SELECT min(name) FROM functions WHERE module = ? AND start = ? "
			  "AND name != '' GROUP BY module HAVING count(*) = 1",
			  "ii", module, (int64_t)start);

	return sql_row(s->reader.sql, q) ? g_string_chunk_insert(s->texts, sql_text(q, 0)) : "";
}

static const struct function_name *find_name(struct answering *s, int64_t id)
{
	struct name *n = g_hash_table_lookup(s->names, &id);

	if (n || id == 0)
		return n ? &n->name : NULL;

	sqlite3_stmt *q = sqlite_function(&s->reader, id);

	n = g_new(struct name, 1);
	n->id = id;
	n->name = (struct function_name){ g_string_chunk_insert(s->texts, sql_text(q, 0)),
					  g_string_chunk_insert_const(s->texts, sql_text(q, 1)),
					  (uint64_t)sqlite3_column_int64(q, 2),
					  g_string_chunk_insert_const(s->texts, sql_text(q, 3)),
					  sqlite3_column_int(q, 4) };
	if (!*n->name.name && g_str_has_prefix(n->name.module_id, JIT_PREFIX))
		n->name.name = later_name(s, sqlite3_column_int64(q, 5), n->name.start);
	g_hash_table_insert(s->names, &n->id, n);
	return &n->name;
}

static size_t find_stack(struct answering *s, uint64_t stack, const struct function_name **out)
{
	size_t depth = 0;

	while (stack && depth < BATCH_MAX_DEPTH) {
		const struct scan_frame *frame =
			ARRAY_AT(s->scan.frames, struct scan_frame, stack - 1);

		out[depth++] = find_name(s, frame->function);
		stack = frame->caller;
	}
	return depth;
}

static json_t *counters_of(void *answering, int64_t id)
{
	struct answering *s = answering;

	return sqlite_counter_set(&s->reader, s->counter_sets, id);
}

static void emit(struct answering *s, const struct cell_sums *sums, cell_fn *fn, void *ctx)
{
	const struct function_name *stack[BATCH_MAX_DEPTH];
	struct cell cell = {
		.time_ns = sums->key.time_ns,
		.labels = json_array_get(s->scan.labels, (size_t)sums->key.labels - 1),
		.function = find_name(s, sums->key.function),
		.leaf = find_name(s, sums->key.leaf),
		.stack = stack,
		.depth = find_stack(s, sums->key.stack, stack),
		.tally = sums->tally,
		.counters = counters_of(s, sums->key.counter_set),
		.quantities = sums->quantities,
		.moments = sums->moments,
		.totals = s->scan.cells.by->events ? sums->totals : NULL,
		.exact = sums->exact,
	};

	/* Roll-ups have exact totals whether or not they are wanted. */
	if (s->reader.sql->rc == 0 &&
	    (!cell.exact || (s->scan.cells.by->exact && cell.quantities == EXACT_QUANTITIES)))
		fn(ctx, &cell);
}

int sqlite_cells(struct store *store, const struct selection *sel, const struct grouping *by,
		 cell_fn *fn, void *ctx, struct error *err)
{
	g_autoptr(GHashTable) names =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
	g_autoptr(GStringChunk) texts = g_string_chunk_new(16384);
	json_auto_t *counter_sets = json_object();
	struct answering s = { .counter_sets = counter_sets, names, texts };

	reader_begin(&s.reader, store, sel);
	scan_init(&s.scan, &s.reader, by, SHAPES);
	read_all(&s, sel, by);
	cells_order(&s.scan.cells, counters_of, &s);
	for (guint i = 0; s.reader.sql->rc == 0 && i < s.scan.cells.all->len; i++)
		emit(&s, s.scan.cells.all->pdata[i], fn, ctx);
	scan_clear(&s.scan);
	return reader_end(&s.reader, err);
}
