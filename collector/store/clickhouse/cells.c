/* Answers with cells, which each shard sums up: from roll-ups where they fit, or from slices. */
#include "base/intern.h"
#include "collector/store/clickhouse/engine.h"
#include "collector/store/clickhouse/labels.h"
#include "collector/store/clickhouse/names.h"
#include "collector/store/clickhouse/sums.h"
#include "collector/store/clickhouse/turns.h"

#define MAX_FRAMES ((size_t)32 * MAX_CELLS)
#define BOUNDED " SETTINGS max_rows_to_group_by = " G_STRINGIFY(MAX_CELLS)

/* Where a stack's ids are. */
struct span {
	size_t first, depth;
};

struct answering {
	struct ch_store *store;
	const struct selection *selection;
	enum shape shape;
	struct stretch cover[MAX_STRETCHES];
	size_t stretches;
	char *label_key;

	struct cells cells;
	struct intern *label_texts, *stack_texts;
	json_t *labels;       /* an array, by a key's labels */
	struct vector stacks; /* struct span, by a key's stack */
	struct vector frames; /* uint64_t */
	struct ch_names names;
};

/* One shard's part of it. */
struct share {
	struct answering *all;
	struct ch_session *session;
	GHashTable *functions, *counter_sets; /* the ids that it has used */
};

static uint32_t number_labels(struct answering *a, const struct field *packed)
{
	bool added;
	uint32_t number = intern_add(a->label_texts, packed->s, packed->len, &added);

	if (added) {
		json_array_append_new(a->labels, json_object());
		labels_unpack(packed->s, json_array_get(a->labels, number));
	}
	return number;
}

static uint32_t number_stack(struct share *s, const struct field *frames)
{
	struct answering *a = s->all;
	struct span span = { a->frames.len, MIN(frames->len / sizeof(uint64_t), BATCH_MAX_DEPTH) };
	bool added;
	uint32_t number = intern_add(a->stack_texts, frames->s, frames->len, &added);

	if (!added)
		return number;
	VECTOR_ADD(&a->stacks, struct span, span);
	for (size_t i = 0; i < span.depth; i++) {
		VECTOR_ADD(&a->frames, uint64_t, frames->integers[i]);
		g_hash_table_add(s->functions, GSIZE_TO_POINTER(frames->integers[i]));
	}
	return number;
}

static bool take_cell(void *share, const struct field *row)
{
	struct share *s = share;
	struct answering *a = s->all;
	struct cell_key key = { row[0].i,
				row[2].i,
				row[3].i,
				row[5].i,
				number_labels(a, &row[1]),
				number_stack(s, &row[4]) };

	if (key.function)
		g_hash_table_add(s->functions, GSIZE_TO_POINTER(key.function));
	if (key.leaf)
		g_hash_table_add(s->functions, GSIZE_TO_POINTER(key.leaf));
	g_hash_table_add(s->counter_sets, GSIZE_TO_POINTER(key.counter_set));
	if (!sums_read(&a->cells, &key, &row[6]))
		ch_fail(s->session, -EIO, "the store is damaged: some sums cannot be read");
	if (a->cells.all->len > MAX_CELLS || a->frames.len > MAX_FRAMES)
		ch_fail(s->session, -E2BIG, TOO_MANY_CELLS);
	return s->session->rc == 0;
}

static void read_cells(struct share *s, enum ch_table table, const char *where)
{
	const struct answering *a = s->all;
	g_autofree char *source = g_strdup_printf("%s WHERE %s", ch_table_name(table), where);
	g_autofree char *selected = labels_select(s->session, a->selection, source);
	g_autofree char *condition = g_strdup_printf("%s AND %s", where, selected);
	struct summing summing = { a->cells.by, (const char *[]){ a->label_key, NULL }, condition,
				   a->selection->since_ns, a->selection->until_ns };

	if (table == TABLE_SLICES) {
		summing.quantities = (size_t)ch_integer(
			s->session, "SELECT toInt64(max(quantities)) FROM slices WHERE %s",
			condition);
		if (summing.quantities == 0 || summing.quantities > MOMENTS_MAX_QUANTITIES)
			return;
	}

	g_autofree char *query = (table == TABLE_SLICES ? sums_of_slices : sums_of_sums)(&summing);
	bool was_well = s->session->rc == 0;

	ch_select(s->session, SUMS_FIELDS, take_cell, s,
		  "SELECT " SUMS_COLUMNS " FROM (%s" BOUNDED ")", query);
	if (was_well && s->session->rc == -E2BIG)
		error_format(&s->session->why, TOO_MANY_CELLS);
}

/* A period's sums are those of its own turns, and of the shorter ones that are in none. */
static GArray *choose_turns(const struct answering *a, const GArray *all)
{
	GArray *chosen = ARRAY_OF(struct turn);

	ARRAY_EACH(const struct turn, t, all) {
		for (const struct stretch *s = a->cover; s < a->cover + a->stretches; s++)
			if (t->minute * MINUTE >= s->since_ns && t->minute * MINUTE < s->until_ns &&
			    (t->level == s->level || (t->level < s->level && !t->covered)))
				g_array_append_vals(chosen, t, 1);
	}
	return chosen;
}

/* Reads the roll-ups of whole minutes. Gives the condition for the slices that they lack, or NULL.
 */
static char *read_rollups(struct share *s, int64_t since_ns, int64_t until_ns)
{
	struct ch_books books = ch_books_of(&s->all->store->members[s->session->shard->number]);
	g_autoptr(GArray) turns = turns_read(s->session, since_ns / MINUTE, until_ns / MINUTE - 1);
	g_autoptr(GArray) chosen = choose_turns(s->all, turns);
	g_autofree char *of_sums = turns_sums(chosen, s->all->shape);
	g_autofree char *stretch = turns_stretch(since_ns, until_ns);
	g_autofree char *pending = turns_pending(&books, turns_last_id(turns), stretch);
	AUTO_VECTOR struct vector minutes = { 0 };

	if (chosen->len)
		read_cells(s, TABLE_SUMS, of_sums);
	ch_select(s->session, "i", ch_take_number, &minutes,
		  "SELECT DISTINCT minute FROM slices WHERE " IS_MARKER " AND %s ORDER BY minute",
		  pending);

	g_autofree char *within = turns_minutes(&minutes);

	return minutes.len ? turns_pending(&books, turns_last_id(turns), within) : NULL;
}

static void add_choice(GString *any, char *owned)
{
	if (owned)
		g_string_append_printf(any, "%s(%s)", any->len ? " OR " : "", owned);
	g_free(owned);
}

static void read_shard(struct ch_session *session, void *answering)
{
	struct answering *a = answering;
	g_autoptr(GHashTable) functions = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) counter_sets = g_hash_table_new(NULL, NULL);
	g_autoptr(GString) raw = g_string_new(NULL);
	struct share share = { a, session, functions, counter_sets };
	int64_t since_ns = INT64_MAX, until_ns = 0;

	for (const struct stretch *s = a->cover; s < a->cover + a->stretches; s++) {
		if (s->level == LEVEL_RAW) {
			add_choice(raw, turns_stretch(s->since_ns, s->until_ns));
		} else {
			since_ns = MIN(since_ns, s->since_ns);
			until_ns = s->until_ns;
		}
	}
	if (since_ns < until_ns)
		add_choice(raw, read_rollups(&share, since_ns, until_ns));
	if (raw->len)
		read_cells(&share, TABLE_SLICES,
			   g_string_append_c(g_string_prepend_c(raw, '('), ')')->str);
	ch_names_read(&a->names, session, functions, counter_sets);
}

static json_t *counters_of(void *names, int64_t id)
{
	return ch_counter_set(names, (uint64_t)id);
}

/* Returns false if a name is missing. */
static bool emit(struct answering *a, const struct cell_sums *sums, cell_fn *fn, void *ctx)
{
	const struct cell_key *key = &sums->key;
	const struct span *span = (struct span *)a->stacks.data + key->stack;
	const struct function_name *stack[BATCH_MAX_DEPTH];
	struct cell cell = {
		.time_ns = key->time_ns,
		.labels = json_array_get(a->labels, key->labels),
		.function = ch_function(&a->names, (uint64_t)key->function),
		.leaf = ch_function(&a->names, (uint64_t)key->leaf),
		.stack = stack,
		.depth = span->depth,
		.tally = sums->tally,
		.counters = counters_of(&a->names, key->counter_set),
		.quantities = sums->quantities,
		.moments = sums->moments,
		.totals = a->cells.by->events ? sums->totals : NULL,
		.exact = sums->exact,
	};
	bool is_whole =
		cell.counters && !cell.function == !key->function && !cell.leaf == !key->leaf;

	for (size_t i = 0; is_whole && i < span->depth; i++)
		is_whole = (stack[i] = ch_function(&a->names,
						   ((uint64_t *)a->frames.data)[span->first + i]));
	if (is_whole)
		fn(ctx, &cell);
	return is_whole;
}

int ch_cells(struct store *store, const struct selection *sel, const struct grouping *by,
	     cell_fn *fn, void *ctx, struct error *err)
{
	g_autofree char *label_key = labels_pick(by->labels);
	g_autoptr(Intern) label_texts = intern_new(), stack_texts = intern_new();
	json_auto_t *labels = json_array();
	struct answering a = { (struct ch_store *)store,
			       sel,
			       shape_for(sel, by),
			       { { LEVEL_RAW, sel->since_ns, sel->until_ns } },
			       1,
			       label_key,
			       .label_texts = label_texts,
			       stack_texts,
			       labels };

	if (a.shape != SHAPES)
		a.stretches = rollup_cover(sel->since_ns, sel->until_ns, by->step_ns, a.cover);
	cells_init(&a.cells, by);
	ch_names_init(&a.names);

	int rc = ch_query(a.store, read_shard, &a, err);

	cells_order(&a.cells, counters_of, &a.names);
	for (guint i = 0; rc == 0 && i < a.cells.all->len; i++)
		if (!emit(&a, a.cells.all->pdata[i], fn, ctx))
			rc = error_set(
				err, -EIO,
				"the store is damaged, or a replica is behind: a name is missing");
	ch_names_clear(&a.names);
	cells_clear(&a.cells);
	vector_clear(&a.stacks);
	vector_clear(&a.frames);
	return rc;
}
