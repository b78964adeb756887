#include "collector/query/rows.h"

#include <string.h>

#include "base/intern.h"
#include "base/units.h"
#include "collector/query/exact.h"
#include "collector/query/namer.h"

struct gatherer {
	const struct plan *plan;
	struct namer *namer;
	struct rows *rows;
	GHashTable *by_identity;
	uint64_t cells;
	/* A frame comes in many stacks, and naming it is slow. */
	GHashTable *wanted, *focused; /* a function to whether it is the one, plus one */
	struct intern *frames;
	GPtrArray *frame_rows; /* by the number of a frame with its time and labels */
};

/* Stands for a row that has not been looked for. */
static struct row unseen;

static void row_free(void *p)
{
	struct row *row = p;

	json_decref(row->json);
	g_free(row->identity);
	row_sums_clear(&row->sums);
	g_clear_pointer(&row->exact, g_array_unref);
	places_clear(&row->function_places);
	places_clear(&row->leaf_places);
	g_free(row);
}

static bool recall_is_called(struct gatherer *g, GHashTable *known, const struct function_name *f,
			     const char *wanted)
{
	if (!g_hash_table_contains(known, f))
		g_hash_table_insert(known, (void *)f,
				    GINT_TO_POINTER(1 + namer_is_called(g->namer, f, wanted)));
	return GPOINTER_TO_INT(g_hash_table_lookup(known, f)) - 1;
}

static void add_key(json_t *json, const char *key, const struct gatherer *g,
		    const struct cell *cell)
{
	/* "module" is the function's, unless the row is about a leaf alone. */
	bool leaf_alone = cell->leaf && !plan_has_key(g->plan, "function");

	if (strcmp(key, "function") == 0) {
		json_object_set_new(json, key, namer_name(g->namer, cell->function));
		json_object_set_new(json, "module", json_string(cell->function->module));
	} else if (cell->leaf && strcmp(key, "leaf") == 0) {
		json_object_set_new(json, key, namer_name(g->namer, cell->leaf));
		json_object_set_new(json, leaf_alone ? "module" : "leaf_module",
				    json_string(cell->leaf->module));
	} else if (strcmp(key, "module") == 0) {
		json_object_set_new(
			json, key, json_string((leaf_alone ? cell->leaf : cell->function)->module));
	} else if (strcmp(key, "stack") == 0) {
		json_t *stack = json_array();

		for (size_t i = cell->depth; i-- > 0;)
			json_array_append_new(stack, namer_name(g->namer, cell->stack[i]));
		json_object_set_new(json, key, stack);
	} else {
		json_t *value = json_object_get(cell->labels, key);

		json_object_set(json, key, value ? value : json_null());
	}
}

static json_t *keys_of(const struct gatherer *g, const struct cell *cell)
{
	const struct plan *plan = g->plan;
	json_t *json = json_object();

	if (plan->grouping.step_ns && !plan->onlooker)
		json_object_set_new(json, "time", json_string(format_time(cell->time_ns).text));
	for (guint i = 0; i < plan->keys->len; i++)
		add_key(json, plan->keys->pdata[i], g, cell);
	return json;
}

json_t *rows_keys(const struct plan *plan)
{
	static const struct function_name nameless = { "", "", 0, "" };
	g_autoptr(Namer) namer = namer_new(NULL);
	json_auto_t *keys =
		keys_of(&(struct gatherer){ plan, namer },
			&(struct cell){ .function = &nameless,
					.leaf = plan->grouping.leaf ? &nameless : NULL });
	json_t *names = json_array(), *value;
	const char *key;

	json_object_foreach(keys, key, value)
		json_array_append_new(names, json_string(key));
	return names;
}

/* Rows go by name, so one function in two builds is one row. NULL if the plan leaves it out. */
static struct row *find_row(struct gatherer *g, const struct cell *cell)
{
	if (g->plan->function && !recall_is_called(g, g->wanted, cell->function, g->plan->function))
		return NULL;

	json_auto_t *json = keys_of(g, cell);
	g_autofree char *identity = json_dumps(json, JSON_COMPACT);
	struct row *row = g_hash_table_lookup(g->by_identity, identity);

	if (!row) {
		row = g_new(struct row, 1);
		*row = (struct row){ cell->time_ns, json_incref(json), g_steal_pointer(&identity) };
		g_hash_table_insert(g->by_identity, row->identity, row);
		g_ptr_array_add(g->rows->all, row);
	}
	return row;
}

static void add_sums(struct gatherer *g, struct row *row, const struct cell *cell, guint set)
{
	row_sums_add(row ? &row->sums : &g->rows->whole, cell, set);
	if (g->plan->onlooker)
		g->plan->onlooker->on_cell(g->plan->onlooker->ctx, row, cell);
}

/* row may be NULL. */
static void add_places(struct gatherer *g, struct row *row, const struct cell *cell)
{
	const struct onlooker *o = g->plan->onlooker;

	if (o && o->on_function)
		o->on_function(o->ctx, row, cell->function, namer_knows(g->namer, cell->function));
	if (o || !row)
		return;
	if (plan_has_key(g->plan, "function"))
		places_add(&row->function_places, namer_source(g->namer, cell->function),
			   cell->tally.cpu_ns);
	if (cell->leaf)
		places_add(&row->leaf_places, namer_source(g->namer, cell->leaf),
			   cell->tally.cpu_ns);
}

/* Where to remember the row of a cell's time and labels with these two. */
static struct row **recall_row(struct gatherer *g, const struct cell *cell, const void *one,
			       const void *other)
{
	uint64_t key[] = { (uint64_t)cell->time_ns, (uintptr_t)cell->labels, (uintptr_t)one,
			   (uintptr_t)other };
	bool added;
	uint32_t number = intern_add(g->frames, key, sizeof(key), &added);

	if (added)
		g_ptr_array_add(g->frame_rows, &unseen);
	return (struct row **)&g->frame_rows->pdata[number];
}

static struct row *find_frame_row(struct gatherer *g, const struct cell *cell,
				  const struct function_name *frame)
{
	struct row **row = recall_row(g, cell, frame, NULL);

	if (*row == &unseen) {
		struct cell as_own = *cell;

		as_own.function = frame;
		as_own.leaf = cell->leaf ? frame : NULL;
		*row = find_row(g, &as_own);
		add_places(g, *row, &as_own);
	}
	return *row;
}

/* A row has a cell for each set of counters. */
static struct row *find_own_row(struct gatherer *g, const struct cell *cell)
{
	if (plan_has_key(g->plan, "stack"))
		return find_row(g, cell);

	struct row **row = recall_row(g, cell, cell->function, cell->leaf);

	return *row == &unseen ? (*row = find_row(g, cell)) : *row;
}

/* The kernel's frames under a user's function are leaves, but not functions. */
static size_t first_frame(const struct cell *cell)
{
	size_t i = 0;

	while (!cell->leaf && i < cell->depth && cell->stack[i] != cell->function)
		i++;
	return i;
}

static void add_to_each_frame(struct gatherer *g, const struct cell *cell, guint set)
{
	size_t first = first_frame(cell);

	g->cells++;
	for (size_t i = first; i < cell->depth && g->frame_rows->len <= MAX_CELLS; i++) {
		struct row *row = find_frame_row(g, cell, cell->stack[i]);

		/* Recursion counts once. */
		if (!row || row->last_cell == g->cells)
			continue;
		row->last_cell = g->cells;
		row->self_ns += i == first ? cell->tally.cpu_ns : 0;
		add_sums(g, row, cell, set);
	}
}

static bool is_in_focus(struct gatherer *g, const struct cell *cell)
{
	for (size_t i = 0; g->plan->focus && i < cell->depth; i++)
		if (recall_is_called(g, g->focused, cell->stack[i], g->plan->focus))
			return true;
	return !g->plan->focus;
}

static void add_cell(void *ctx, const struct cell *cell)
{
	struct gatherer *g = ctx;

	if (cell->exact) {
		struct row *row = find_own_row(g, cell);

		row_sums_open(&row->sums);
		exact_add(&row->exact, cell);
		return;
	}

	guint set = menu_add_set(g->rows->menu, cell->counters);

	row_sums_add(&g->rows->selected, cell, set);
	if (!is_in_focus(g, cell))
		return;
	add_sums(g, NULL, cell, set);
	if (g->plan->cut.inclusive) {
		add_to_each_frame(g, cell, set);
		return;
	}

	struct row *row = find_own_row(g, cell);
	if (row)
		add_sums(g, row, cell, set);
	add_places(g, row, cell);
}

int rows_gather(const struct question *q, const struct plan *plan, struct rows **out,
		struct error *err)
{
	g_autoptr(Rows) rows = g_new(struct rows, 1);
	g_autoptr(Namer) namer = namer_new(q->indexes);
	g_autoptr(GHashTable) by_identity = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) wanted = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) focused = g_hash_table_new(NULL, NULL);
	g_autoptr(Intern) frames = intern_new();
	g_autoptr(GPtrArray) frame_rows = g_ptr_array_new();
	struct gatherer g = {
		plan, namer, rows, by_identity, 0, wanted, focused, frames, frame_rows
	};

	*rows = (struct rows){ g_ptr_array_new_with_free_func(row_free), menu_new() };
	menu_calibrate(rows->menu, q->calibration);

	int rc = q->store->ops->cells(q->store, q->selection, &plan->grouping, add_cell, &g, err);
	if (rc == 0 && frame_rows->len > MAX_CELLS)
		return error_set(err, -E2BIG, TOO_MANY_CELLS);
	if (rc == 0)
		*out = g_steal_pointer(&rows);
	return rc;
}

void rows_free(struct rows *rows)
{
	if (!rows)
		return;
	g_ptr_array_unref(rows->all);
	menu_free(rows->menu);
	row_sums_clear(&rows->selected);
	row_sums_clear(&rows->whole);
	g_free(rows);
}
