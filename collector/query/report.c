/* Where the CPU time went, and each row's metrics. */
#include <string.h>

#include "base/array.h"
#include "base/text.h"

#include "collector/query/choice.h"
#include "collector/query/counts.h"
#include "collector/query/exact.h"
#include "collector/query/rows.h"

/* Each takes a few kilobytes as JSON in memory. */
#define MAX_ROWS_WITH_METRICS 100000
#define MAX_FIGURES 2000000

static const char *const number_columns[] = {
	"samples", "share", "cpu_seconds", "kernel_share", "windows", "valid_windows",
};

struct report {
	const struct plan *plan;
	struct rows *rows;
	const GArray *metrics;
	const struct column *weight; /* or NULL */
};

static void add_numbers(const struct report *r, struct row *row)
{
	const struct tally *t = &row->sums.tally;
	double whole_ns = r->rows->whole.tally.cpu_ns;
	json_t *values[G_N_ELEMENTS(number_columns)] = {
		json_integer((json_int_t)t->samples),
		/* Samples weigh what their periods do, so hosts with unlike rates add up. */
		json_real(t->samples ? t->cpu_ns / whole_ns : 0),
		json_real(t->cpu_ns / 1e9),
		t->samples ? json_real(t->kernel_ns / t->cpu_ns) : json_null(),
		json_integer((json_int_t)t->verdicts[VERDICT_KEPT]),
		json_integer((json_int_t)tally_valid(t)),
	};

	for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
		json_object_set_new(row->json, number_columns[i], values[i]);
	if (r->plan->cut.inclusive)
		json_object_set_new(row->json, SELF_SHARE,
				    json_real(t->samples ? row->self_ns / whole_ns : 0));
	if (r->weight)
		json_object_set_new(
			row->json, WEIGHT_COUNT,
			count_json(count_of(&row->sums, &r->rows->selected, r->weight)));
}

/* A row of events alone has no time, so only a count can show it. Stacks show nothing else. */
static bool is_blank(const struct report *r, const struct row *row)
{
	if (row->exact)
		return false;
	if (row->sums.tally.samples && !(r->weight && plan_has_key(r->plan, "stack")))
		return false;
	return !r->weight || !count_of(&row->sums, &r->rows->selected, r->weight).samples;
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
	if (plan->weight)
		g_ptr_array_add(columns, WEIGHT_COLUMN);
	if (plan->cut.inclusive)
		g_ptr_array_add(columns, SELF_SHARE);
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

static double rank_of(const struct report *r, const struct row *row, const struct column *metric)
{
	const json_t *value = json_object_get(row->json, r->plan->sort);

	if (metric) {
		struct figure f =
			choice_make(&row->sums, metric, r->plan->cut, r->plan->estimator).shown;

		return f.known ? f.estimate.value : NAN;
	}
	if (r->weight && strcmp(r->plan->sort, WEIGHT_COLUMN) == 0)
		value = json_object_get(json_object_get(row->json, WEIGHT_COUNT), "value");
	return json_is_null(value) ? NAN : json_number_value(value);
}

static void rank_rows(struct report *r, const struct column *metric)
{
	for (guint i = 0; i < r->rows->all->len; i++) {
		struct row *row = r->rows->all->pdata[i];

		add_numbers(r, row);
		row->rank_text = json_string_value(json_object_get(row->json, r->plan->sort));
		row->rank = rank_of(r, row, metric);
	}
	g_ptr_array_sort(r->rows->all, by_rank);
}

/* With a step, the limit holds for each period. */
static json_t *rows_json(const struct report *r)
{
	json_t *rows = json_array();
	int64_t time_ns = 0, taken = 0;

	for (guint i = 0; i < r->rows->all->len; i++) {
		const struct row *row = r->rows->all->pdata[i];

		taken = row->time_ns == time_ns ? taken + 1 : 1;
		time_ns = row->time_ns;
		if (r->plan->limit && taken > r->plan->limit)
			continue;

		json_t *figures = json_object();
		ARRAY_EACH(const struct column, m, r->metrics)
			json_object_set_new(
				figures, m->name,
				choice_json(&row->sums, m, r->plan->cut, r->plan->estimator));
		json_object_set_new(row->json, "metrics", figures);
		json_object_set_new(row->json, EXACT_FIELD,
				    exact_json(row->exact, &row->sums, r->rows->menu, r->metrics));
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
static json_t *columns_json(const struct report *r)
{
	const struct plan *plan = r->plan;
	json_t *names = json_array(), *definitions = json_object();

	ARRAY_EACH(const struct column, m, r->metrics) {
		json_array_append_new(names, json_string(m->name));
		json_object_set_new(definitions, m->name,
				    json_pack("{sO ss* sO*}", "formulas", m->formulas, "unit",
					      m->unit, "latencies",
					      json_array_size(m->latencies) ? m->latencies : NULL));
	}
	return json_pack("{so so so ss sb ss*}", "keys", rows_keys(plan), "metrics", names,
			 "definitions", definitions, "sort", plan->sort, "inclusive",
			 plan->cut.inclusive, "weight", r->weight ? r->weight->name : plan->weight);
}

static void add_totals(const struct report *r, json_t *answer)
{
	const struct row_sums *whole = &r->rows->whole;
	const struct tally *selected = &r->rows->selected.tally;
	uint64_t unfocused = selected->samples - whole->tally.samples;

	json_object_update_new(answer, json_pack("{sI sf so sI sb}", "samples",
						 (json_int_t)whole->tally.samples, "cpu_seconds",
						 whole->tally.cpu_ns / 1e9, "windows",
						 windows_json(&whole->tally), "cut_stacks",
						 (json_int_t)whole->tally.cut_stacks, "mixed_rates",
						 selected->lowest_rate < selected->highest_rate));
	if (r->plan->grouping.events)
		json_object_set_new(
			answer, "events",
			counts_json(whole, &r->rows->selected, menu_counters(r->rows->menu)));
	if (r->plan->focus)
		json_object_update_new(answer,
				       json_pack("{ss sI}", "focus", r->plan->focus,
						 "unfocused_samples", (json_int_t)unfocused));
	if (menu_is_cut(r->rows->menu))
		json_object_set_new(answer, "more_metrics", json_true());
}

static int choose_rows(struct report *r, struct error *err)
{
	const struct plan *plan = r->plan;
	const struct column *sort_metric = NULL;
	GPtrArray *rows = r->rows->all;
	guint most_rows = MIN(MAX_ROWS_WITH_METRICS, MAX_FIGURES / MAX(r->metrics->len, 1));
	int rc = find_sort(plan, r->metrics, &sort_metric, err);

	if (rc < 0)
		return rc;
	if (plan->weight &&
	    counts_find(&r->rows->selected, r->rows->menu, plan->weight, &r->weight, err) < 0)
		return error_wrap(err, -EINVAL, "weight");
	for (guint i = rows->len; i-- > 0;)
		if (is_blank(r, rows->pdata[i]))
			g_ptr_array_remove_index_fast(rows, i);
	if (r->metrics->len && rows->len > most_rows &&
	    (!plan->limit || plan->limit > most_rows || plan->grouping.step_ns))
		return error_set(
			err, -E2BIG,
			"the answer would pass the limit of %u rows with these metrics; ask for "
			"less time, fewer keys, a longer step or a limit",
			most_rows);
	rank_rows(r, sort_metric);
	return 0;
}

/* Totals are of whole processes, and know no code. */
static bool fits_totals(const struct question *q, const struct plan *plan)
{
	ARRAY_EACH(const struct label_test, test, q->selection->matchers) {
		if (strcmp(test->name, "thread") == 0 || strcmp(test->name, "core_type") == 0)
			return false;
	}
	return plan->cut.grain == GRAIN_LABELS && !plan->grouping.stack &&
	       !plan_has_key(plan, "thread") && !plan_has_key(plan, "core_type");
}

int answer_report(const struct question *q, json_t *answer, struct error *err)
{
	AUTO_PLAN struct plan plan = { 0 };
	g_autoptr(GArray) none = ARRAY_OF(struct column);
	g_autoptr(Rows) rows = NULL;
	struct report r = { &plan };
	int rc = plan_read(q, &plan, err);

	plan.grouping.exact = rc == 0 && fits_totals(q, &plan);
	if (rc == 0)
		rc = rows_gather(q, &plan, &rows, err);

	if (rc != 0)
		return rc;
	r.rows = rows;
	r.metrics = plan.grouping.windows == WINDOWS_NONE ? none : menu_columns(rows->menu);
	rc = choose_rows(&r, err);
	if (rc < 0)
		return rc;
	add_totals(&r, answer);
	rc = add_losses(q, answer, err);
	json_object_update_new(answer, columns_json(&r));
	json_object_update_new(answer,
			       json_pack("{sI so}", "total_rows", (json_int_t)rows->all->len,
					 "rows", rows_json(&r)));
	return rc;
}
