/* Where the CPU time went, and each row's metrics. */
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "collector/query/namer.h"
#include "collector/query/places.h"
#include "collector/query/plan.h"

/* Each takes a few kilobytes as JSON in memory. */
#define MAX_ROWS_WITH_METRICS 100000
#define MAX_FIGURES 2000000

static const char *const number_columns[] = {
	"samples", "share", "cpu_seconds", "kernel_share", "windows", "valid_windows",
};

struct row {
	int64_t time_ns;
	json_t *json; /* starts with just its keys */
	char *identity;
	struct row_sums sums;
	double rank;
	const char *rank_text;
	struct places function_places, leaf_places;
};

struct report {
	const struct plan *plan;
	GHashTable *by_identity;
	GPtrArray *rows;
	struct menu *menu;
	struct namer *namer;
	struct tally total;
	double lowest_rate, highest_rate;
};

static void row_free(void *p)
{
	struct row *row = p;

	json_decref(row->json);
	g_free(row->identity);
	row_sums_clear(&row->sums);
	places_clear(&row->function_places);
	places_clear(&row->leaf_places);
	g_free(row);
}

/* A C++ function also answers to its name without the parameters. */
static bool is_called(struct namer *namer, const struct function_name *f, const char *wanted)
{
	json_auto_t *json = namer_name(namer, f);
	const char *name = json_string_value(json);

	if (g_str_has_prefix(name, wanted) && strchr("(", name[strlen(wanted)]))
		return true;

	/* What it was called before its debug file came. */
	json_auto_t *before = *f->name ? NULL : namer_place(f);
	return before && strcmp(json_string_value(before), wanted) == 0;
}

static void add_key(json_t *json, const char *key, const struct report *r, const struct cell *cell)
{
	/* "module" is the function's, unless the row is about a leaf alone. */
	bool leaf_alone = cell->leaf && !plan_has_key(r->plan, "function");

	if (strcmp(key, "function") == 0) {
		json_object_set_new(json, key, namer_name(r->namer, cell->function));
		json_object_set_new(json, "module", json_string(cell->function->module));
	} else if (cell->leaf && strcmp(key, "leaf") == 0) {
		json_object_set_new(json, key, namer_name(r->namer, cell->leaf));
		json_object_set_new(json, leaf_alone ? "module" : "leaf_module",
				    json_string(cell->leaf->module));
	} else if (strcmp(key, "module") == 0) {
		json_object_set_new(
			json, key, json_string((leaf_alone ? cell->leaf : cell->function)->module));
	} else if (strcmp(key, "stack") == 0) {
		json_t *stack = json_array();

		for (size_t i = cell->depth; i-- > 0;)
			json_array_append_new(stack, namer_name(r->namer, cell->stack[i]));
		json_object_set_new(json, key, stack);
	} else {
		json_t *value = json_object_get(cell->labels, key);

		json_object_set(json, key, value ? value : json_null());
	}
}

static json_t *keys_of(const struct report *r, const struct cell *cell)
{
	const struct plan *plan = r->plan;
	json_t *json = json_object();

	if (plan->grouping.step_ns)
		json_object_set_new(json, "time", json_string(format_time(cell->time_ns).text));
	for (guint i = 0; i < plan->keys->len; i++)
		add_key(json, plan->keys->pdata[i], r, cell);
	return json;
}

/* Rows go by name, so one function in two builds is one row. */
static struct row *find_row(struct report *r, const struct cell *cell)
{
	json_auto_t *json = keys_of(r, cell);
	g_autofree char *identity = json_dumps(json, JSON_COMPACT);
	struct row *row = g_hash_table_lookup(r->by_identity, identity);

	if (!row) {
		row = g_new(struct row, 1);
		*row = (struct row){ cell->time_ns, json_incref(json), g_steal_pointer(&identity) };
		g_hash_table_insert(r->by_identity, row->identity, row);
		g_ptr_array_add(r->rows, row);
	}
	return row;
}

static void add_cell(void *ctx, const struct cell *cell)
{
	struct report *r = ctx;
	guint set = menu_add_set(r->menu, cell->counters);

	tally_merge(&r->total, &cell->tally);
	if (r->plan->function && !is_called(r->namer, cell->function, r->plan->function))
		return;

	struct row *row = find_row(r, cell);
	row_sums_add(&row->sums, cell, set);
	if (plan_has_key(r->plan, "function"))
		places_add(&row->function_places, namer_source(r->namer, cell->function),
			   cell->tally.cpu_ns);
	if (cell->leaf)
		places_add(&row->leaf_places, namer_source(r->namer, cell->leaf),
			   cell->tally.cpu_ns);
}

static void add_rates(void *ctx, const struct run *run)
{
	struct report *r = ctx;

	r->lowest_rate = fmin(r->lowest_rate, run->lowest_rate);
	r->highest_rate = fmax(r->highest_rate, run->highest_rate);
}

static void add_numbers(const struct report *r, struct row *row)
{
	const struct tally *t = &row->sums.tally;
	json_t *values[G_N_ELEMENTS(number_columns)] = {
		json_integer((json_int_t)t->samples),
		/* Samples weigh what their periods do, so hosts with unlike rates add up. */
		json_real(t->cpu_ns / r->total.cpu_ns),
		json_real(t->cpu_ns / 1e9),
		json_real(t->kernel_ns / t->cpu_ns),
		json_integer((json_int_t)t->verdicts[VERDICT_KEPT]),
		json_integer((json_int_t)tally_valid(t)),
	};

	for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
		json_object_set_new(row->json, number_columns[i], values[i]);
}

/* By time, then the highest number or the first text; nulls go last. */
static int by_rank(const void *pa, const void *pb)
{
	const struct row *a = *(struct row *const *)pa, *b = *(struct row *const *)pb;
	int orders[] = {
		COMPARE(a->time_ns, b->time_ns),
		COMPARE(!!isnan(a->rank), !!isnan(b->rank)),
		COMPARE(b->rank, a->rank),
		g_strcmp0(a->rank_text, b->rank_text),
		COMPARE(b->sums.tally.cpu_ns, a->sums.tally.cpu_ns),
	};

	for (size_t i = 0; i < G_N_ELEMENTS(orders); i++)
		if (orders[i])
			return orders[i];
	return strcmp(a->identity, b->identity);
}

static int find_sort(const struct plan *plan, const GArray *metrics, const struct column **metric,
		     struct error *err)
{
	g_autoptr(GPtrArray) columns = g_ptr_array_new();

	for (size_t i = 0; i < G_N_ELEMENTS(number_columns); i++)
		g_ptr_array_add(columns, (void *)number_columns[i]);
	g_ptr_array_extend(columns, plan->keys, NULL, NULL);
	if (plan->grouping.leaf || plan_has_key(plan, "function"))
		g_ptr_array_add(columns, "module");
	if (plan->grouping.step_ns)
		g_ptr_array_add(columns, "time");
	ARRAY_EACH(const struct column, m, metrics) {
		/* A metric that is called "share" must not change how every report is sorted. */
		if (strcmp(m->name, plan->sort) == 0 &&
		    !g_ptr_array_find_with_equal_func(columns, m->name, g_str_equal, NULL))
			*metric = m;
		g_ptr_array_add(columns, (void *)m->name);
	}
	g_ptr_array_add(columns, NULL);
	if (g_strv_contains((const char **)columns->pdata, plan->sort))
		return 0;

	g_autofree char *hint = text_suggest(plan->sort, (const char **)columns->pdata);
	return error_set(err, -EINVAL, "sort: there is no column '%s'; %s", plan->sort, hint);
}

static void rank_rows(struct report *r, const struct column *metric)
{
	for (guint i = 0; i < r->rows->len; i++) {
		struct row *row = r->rows->pdata[i];

		add_numbers(r, row);

		const json_t *value = json_object_get(row->json, r->plan->sort);
		row->rank_text = json_string_value(value);
		if (metric)
			row->rank = figure_value(&row->sums, metric);
		else
			row->rank = json_is_null(value) ? NAN : json_number_value(value);
	}
	g_ptr_array_sort(r->rows, by_rank);
}

/* With a step, the limit holds for each period. */
static json_t *rows_json(const struct report *r, const GArray *metrics)
{
	json_t *rows = json_array();
	int64_t time_ns = 0, taken = 0;

	for (guint i = 0; i < r->rows->len; i++) {
		const struct row *row = r->rows->pdata[i];

		taken = row->time_ns == time_ns ? taken + 1 : 1;
		time_ns = row->time_ns;
		if (r->plan->limit && taken > r->plan->limit)
			continue;

		json_t *figures = json_object();
		ARRAY_EACH(const struct column, m, metrics)
			json_object_set_new(figures, m->name,
					    figure_json(&row->sums, m, r->plan->grain));
		json_object_set_new(row->json, "metrics", figures);
		json_object_update_new(row->json, json_pack("{so* so*}", "function" SOURCE_SUFFIX,
							    places_json(&row->function_places),
							    "leaf" SOURCE_SUFFIX,
							    places_json(&row->leaf_places)));
		json_array_append(rows, row->json);
	}
	return rows;
}

static json_t *windows_json(const struct tally *t)
{
	json_t *rejected = json_object();

	for (enum verdict v = 0; v < VERDICT_COUNT; v++)
		if (!verdict_is_valid(v))
			json_object_set_new(rejected, verdict_name(v),
					    json_count((double)t->verdicts[v]));
	return json_pack("{sI sI so}", "kept", (json_int_t)t->verdicts[VERDICT_KEPT], "crossed",
			 (json_int_t)(tally_valid(t) - t->verdicts[VERDICT_KEPT]), "rejected",
			 rejected);
}

/* Names the rows' fields in order, so that a reader can lay them out even if there are none. */
static json_t *columns_json(const struct report *r, const GArray *metrics)
{
	static const struct function_name nameless = { "", "", 0, "" };
	const struct plan *plan = r->plan;
	json_auto_t *keys =
		keys_of(r, &(struct cell){ .function = &nameless,
					   .leaf = plan->grouping.leaf ? &nameless : NULL });
	json_t *key_names = json_array(), *metric_names = json_array(), *value;
	json_t *definitions = json_object();
	const char *key;

	json_object_foreach(keys, key, value)
		json_array_append_new(key_names, json_string(key));
	ARRAY_EACH(const struct column, m, metrics) {
		json_array_append_new(metric_names, json_string(m->name));
		json_object_set_new(
			definitions, m->name,
			json_pack("{sO ss*}", "formulas", m->formulas, "unit", m->unit));
	}
	return json_pack("{so so so ss}", "keys", key_names, "metrics", metric_names, "definitions",
			 definitions, "sort", plan->sort);
}

int answer_report(const struct question *q, json_t *answer, struct error *err)
{
	AUTO_PLAN struct plan plan = { 0 };
	g_autoptr(GHashTable) by_identity = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func(row_free);
	g_autoptr(Menu) menu = menu_new();
	g_autoptr(GArray) none = ARRAY_OF(struct column);
	g_autoptr(Namer) namer = namer_new(q->indexes);
	struct report r = { &plan, by_identity, rows, menu, namer, .lowest_rate = INFINITY };
	int rc = plan_read(q, &plan, err);

	if (rc == 0)
		rc = q->store->ops->cells(q->store, q->selection, &plan.grouping, add_cell, &r,
					  err);
	if (rc == 0)
		rc = q->store->ops->runs(q->store, q->selection, add_rates, &r, err);
	if (rc < 0)
		return rc;

	const GArray *metrics = plan.grouping.windows == WINDOWS_NONE ? none : menu_columns(menu);
	const struct column *sort_metric = NULL;

	rc = find_sort(&plan, metrics, &sort_metric, err);
	if (rc < 0)
		return rc;

	guint most_rows = MIN(MAX_ROWS_WITH_METRICS, MAX_FIGURES / MAX(metrics->len, 1));
	if (metrics->len && rows->len > most_rows &&
	    (!plan.limit || plan.limit > most_rows || plan.grouping.step_ns))
		return error_set(
			err, -E2BIG,
			"the answer would pass the limit of %u rows with these metrics; ask for "
			"less time, fewer keys, a longer step or a limit",
			most_rows);
	rank_rows(&r, sort_metric);
	json_object_update_new(answer,
			       json_pack("{sI sf so}", "samples", (json_int_t)r.total.samples,
					 "cpu_seconds", r.total.cpu_ns / 1e9, "windows",
					 windows_json(&r.total)));
	json_object_set_new(answer, "cut_stacks", json_integer((json_int_t)r.total.cut_stacks));
	json_object_set_new(answer, "mixed_rates", json_boolean(r.lowest_rate < r.highest_rate));
	if (menu_is_cut(menu))
		json_object_set_new(answer, "more_metrics", json_true());
	rc = add_losses(q, answer, err);
	json_object_update_new(answer, columns_json(&r, metrics));
	json_object_update_new(answer, json_pack("{sI so}", "total_rows", (json_int_t)rows->len,
						 "rows", rows_json(&r, metrics)));
	return rc;
}
