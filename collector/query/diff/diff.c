/* The answer to `diff`. */
#include <string.h>

#include "base/array.h"
#include "base/fields.h"
#include "base/units.h"
#include "collector/query/choice.h"
#include "collector/query/diff/conclusion.h"

#define MOST_FIGURES 1000000
#define MOST_ROWS 50000
/* Under this share of what unlike hosts would add, reading them is not worth its time. */
#define NEGLIGIBLE_MISMATCH 0.01

struct diff {
	struct terms terms;
	struct plan plan;
	struct side sides[SIDES];
	struct judgement judgement;
};

static void diff_clear(struct diff *d)
{
	g_clear_pointer(&d->judgement.pairs, g_array_unref);
	side_clear(&d->sides[BEFORE]);
	side_clear(&d->sides[AFTER]);
	plan_clear(&d->plan);
	terms_clear(&d->terms);
}

static bool find_ipc(const struct diff *d, const struct pair *p, int side, struct estimate *out)
{
	const GArray *columns = menu_columns(d->sides[side].rows->menu);

	ARRAY_EACH(const struct column, m, columns) {
		if (strcmp(m->name, "ipc") != 0)
			continue;

		struct figure f =
			choice_make(&p->costs[side]->row->sums, m, d->plan.cut, d->plan.estimator)
				.shown;
		*out = f.estimate;
		return f.known && !f.blurred;
	}
	return false;
}

static const char *verdict_of(const struct diff *d, const struct pair *p)
{
	static const char *const causes[] = { "more_cpu", "more_work", "more_stalls" };
	struct estimate before, after;

	if (p->unmatched)
		return "unmatched";
	if (p->change.trend < TREND_MORE)
		return p->change.trend == TREND_UNCHANGED ? "unchanged" : "inconclusive";
	if (p->change.trend == TREND_LESS)
		return p->costs[AFTER]->row ? "less_cpu" : "gone";
	if (!p->costs[BEFORE]->row)
		return "new";
	return causes[find_ipc(d, p, BEFORE, &before) && find_ipc(d, p, AFTER, &after)
			      ? compare_cause(p->change.value, before, after)
			      : CAUSE_UNKNOWN];
}

static json_t *change_json(const struct change *c, bool unmatched)
{
	const char *reason = unmatched         ? "it has no name, and the builds differ"
			     : !c->tested      ? "there are too few samples to tell"
			     : isinf(c->value) ? "it had no samples before"
					       : NULL;

	if (reason)
		return json_pack("{sn ss}", "value", "reason", reason);
	return json_pack("{sf sf so}", "value", c->value, "low", c->low, "high",
			 json_figure(c->high));
}

static json_t *metrics_json(const struct diff *d, const struct pair *p, int side, json_t *names)
{
	const struct row *row = p->costs[side]->row;
	json_t *figures = json_object(), *name;
	size_t i;

	json_array_foreach(names, i, name)
		json_object_set_new(figures, json_string_value(name),
				    json_pack("{sn ss}", "value", "reason",
					      row ? MENU_NOT_ASKED : "it has no samples"));
	const GArray *columns = menu_columns(d->sides[side].rows->menu);

	ARRAY_EACH(const struct column, m, columns) {
		if (row)
			json_object_set_new(
				figures, m->name,
				choice_json(&row->sums, m, d->plan.cut, d->plan.estimator));
	}
	return figures;
}

static json_t *row_json(const struct diff *d, const struct pair *p, json_t *metrics)
{
	const struct row *earlier = p->costs[BEFORE]->row;
	json_t *json = json_copy(pair_row(p)->json);

	if (earlier && !json_equal(earlier->json, json))
		json_object_set(json, "module_before", json_object_get(earlier->json, "module"));
	json_object_update_new(json, json_pack("{ss sb so}", "verdict", verdict_of(d, p),
					       "regression", p->regression, "change",
					       change_json(&p->change, p->unmatched)));
	for (int side = 0; side < SIDES; side++) {
		const struct side *s = &d->sides[side];
		const struct cost *c = p->costs[side];
		const char *names[] = { "cores", "share", "samples", "metrics" };
		json_t *values[] = { json_figure(c->cpu_ns / s->watch.wall_ns),
				     json_figure(c->cpu_ns / s->whole.cpu_ns),
				     json_count(c->samples), metrics_json(d, p, side, metrics) };

		for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
			g_autofree char *key = g_strconcat(names[i], "_", side_names[side], NULL);

			json_object_set_new(json, key, values[i]);
		}
	}
	return json;
}

static json_t *metric_names(const struct diff *d)
{
	json_auto_t *seen = json_object();
	json_t *names = json_array();

	for (int side = 0; side < SIDES; side++) {
		const GArray *columns = menu_columns(d->sides[side].rows->menu);

		ARRAY_EACH(const struct column, m, columns) {
			if (!json_object_get(seen, m->name))
				json_array_append_new(names, json_string(m->name));
			json_object_set_new(seen, m->name, json_true());
		}
	}
	return names;
}

static int add_rows(const struct diff *d, json_t *answer, struct error *err)
{
	const GArray *pairs = d->judgement.pairs;
	json_t *metrics = metric_names(d), *rows = json_array();
	size_t most = MIN(MOST_ROWS, MOST_FIGURES / MAX(json_array_size(metrics), 1));
	size_t count = d->plan.limit ? MIN((size_t)d->plan.limit, pairs->len) : pairs->len;

	json_object_update_new(answer, json_pack("{so sI so}", "metrics", metrics, "total_rows",
						 (json_int_t)pairs->len, "rows", rows));
	if (count > most)
		return error_set(err, -E2BIG,
				 "the answer would pass the limit of %zu rows with these metrics; "
				 "give a limit, which does not change the result",
				 most);
	for (size_t i = 0; i < count; i++)
		json_array_append_new(rows, row_json(d, ARRAY_AT(pairs, struct pair, i), metrics));
	return 0;
}

/* A recording's range is that of its data. */
static struct selection range_of(const struct side *s, const struct question *q)
{
	return q->has_default_range
		       ? *s->question.selection
		       : (struct selection){ s->watch.since_ns, s->watch.host_ns > 0
									? s->watch.until_ns
									: s->watch.since_ns };
}

static int add_sides(const struct diff *d, const struct question *q, json_t *answer,
		     struct error *err)
{
	struct selection ranges[] = { range_of(&d->sides[BEFORE], q),
				      range_of(&d->sides[AFTER], q) };
	int rc = 0;

	for (int side = 0; rc == 0 && side < SIDES; side++) {
		const struct side *s = &d->sides[side];
		json_t *json = json_pack(
			"{ss ss sO so? so? so sf so so*}", "since",
			format_time(ranges[side].since_ns).text, "until",
			format_time(ranges[side].until_ns).text, "labels", d->terms.labels[side],
			"seconds", s->watch.expired ? NULL : json_real(s->watch.wall_ns / 1e9),
			"hosts",
			s->watch.expired ? NULL : json_integer(g_hash_table_size(s->watch.hosts)),
			"samples", json_count(s->whole.samples), "cpu_seconds",
			s->whole.cpu_ns / 1e9, "cores",
			json_figure(s->whole.cpu_ns / s->watch.wall_ns), "work",
			d->terms.work[side] > 0 ? json_real(d->terms.work[side]) : NULL);

		json_object_set_new(answer, side_names[side], json);
		rc = add_losses(&s->question, json, err);
	}
	query_set_range(q->store, MIN(ranges[BEFORE].since_ns, ranges[AFTER].since_ns),
			MAX(ranges[BEFORE].until_ns, ranges[AFTER].until_ns), answer);
	return rc;
}

static int read_sides(struct diff *d, const struct question *q, struct error *err)
{
	int rc = 0;

	for (int side = 0; rc == 0 && side < SIDES; side++) {
		struct question *own = &d->sides[side].question;

		*own = *q;
		own->selection = &d->terms.selections[side];
		own->store = side == AFTER && q->later_store ? q->later_store : q->store;
		rc = side_read(&d->sides[side], &d->plan, err);
	}
	if (rc < 0 || host_mismatch(d->sides) * g_hash_table_size(d->sides[BEFORE].watch.hosts) <
			      NEGLIGIBLE_MISMATCH)
		return rc;
	rc = side_read_hosts(&d->sides[BEFORE], &d->plan, err);
	return rc < 0 ? rc : side_read_hosts(&d->sides[AFTER], &d->plan, err);
}

int answer_diff(const struct question *q, json_t *answer, struct error *err)
{
	__attribute__((cleanup(diff_clear))) struct diff d = { 0 };
	int rc = terms_read(q, &d.terms, err);

	if (rc < 0 || (rc = plan_read(q, &d.plan, err)) < 0 || (rc = read_sides(&d, q, err)) < 0)
		return rc;
	d.judgement = judge(d.sides, &d.terms, d.plan.function);
	json_object_update_new(
		answer, json_pack("{ss sb sf sb sI so}", "per", basis_names[d.terms.basis],
				  "per_host", d.terms.basis == PER_TIME && d.terms.by_labels,
				  "threshold", d.terms.threshold, "inclusive", d.plan.cut.inclusive,
				  "tests", (json_int_t)d.judgement.tests, "change",
				  change_json(&d.judgement.whole, false)));
	rc = add_sides(&d, q, answer, err);
	if (rc == 0)
		rc = add_conclusion(d.sides, &d.terms, &d.plan, &d.judgement, answer, err);
	return rc < 0 ? rc : add_rows(&d, answer, err);
}
