/* How often windows and event samples agree on a function, for each CPU model. */
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "collector/query/choice.h"
#include "collector/query/excerpt.h"
#include "collector/query/rows.h"

#define WORST_SHOWN 5
/* Each takes a microsecond or two to read, and the rest of a fleet's answer next to nothing. */
#define MOST_SAMPLES 300000

struct comparison {
	const struct row *row;
	const struct column *metric;
	struct choice choice; /* windows first */
};

/* Of the event samples' figure from the windows', as a share of the larger. */
static double difference(const struct comparison *c)
{
	double windows = c->choice.shown.estimate.value, events = c->choice.other.estimate.value;

	return (events - windows) / fmax(fabs(windows), fabs(events));
}

static const char *model_of(const struct row *row)
{
	return json_string_value(json_object_get(row->json, "cpu_model"));
}

static int by_model(const void *pa, const void *pb)
{
	const struct comparison *a = pa, *b = pb;
	int order = g_strcmp0(model_of(a->row), model_of(b->row));

	return order ? order : COMPARE(b->row->sums.tally.cpu_ns, a->row->sums.tally.cpu_ns);
}

static void count_in(json_t *object, const char *key, bool yes)
{
	json_object_set_new(object, key,
			    json_integer(json_integer_value(json_object_get(object, key)) + yes));
}

static void count(json_t *object, const struct comparison *c)
{
	count_in(object, "compared", true);
	count_in(object, "disagreed", c->choice.disagree);
}

static void add_comparison(json_t *model, const struct comparison *c)
{
	json_t *metrics = json_object_get(model, "metrics"),
	       *worst = json_object_get(model, "disagreements");

	if (!json_object_get(metrics, c->metric->name))
		json_object_set_new(metrics, c->metric->name, json_object());
	count(model, c);
	count(json_object_get(metrics, c->metric->name), c);
	if (c->choice.disagree && json_array_size(worst) < WORST_SHOWN)
		json_array_append_new(
			worst, json_pack("{sO sO ss sf sf sf}", "function",
					 json_object_get(c->row->json, "function"), "module",
					 json_object_get(c->row->json, "module"), "metric",
					 c->metric->name, "windows", c->choice.shown.estimate.value,
					 "events", c->choice.other.estimate.value, "difference",
					 difference(c)));
}

static json_t *summarise(const struct rows *rows, struct cut cut)
{
	g_autoptr(GArray) all = ARRAY_OF(struct comparison);
	const GArray *metrics = menu_columns(rows->menu);
	json_t *models = json_array(), *model = NULL;

	for (guint i = 0; i < rows->all->len; i++) {
		const struct row *row = rows->all->pdata[i];

		for (guint m = 0;
		     row->sums.tally.samples >= ESTIMATE_MIN_WINDOWS && m < metrics->len; m++) {
			struct comparison c = { row, ARRAY_AT(metrics, struct column, m) };

			c.choice = choice_make(&row->sums, c.metric, cut, BY_WINDOWS);
			if (c.choice.checked)
				g_array_append_val(all, c);
		}
	}
	g_array_sort(all, by_model);
	ARRAY_EACH(const struct comparison, c, all) {
		if (!model || g_strcmp0(model_of(c->row), model_of(c[-1].row)) != 0) {
			model = json_pack("{ss? si si s{} s[]}", "cpu_model", model_of(c->row),
					  "compared", 0, "disagreed", 0, "metrics",
					  "disagreements");
			json_array_append_new(models, model);
		}
		add_comparison(model, c);
	}
	return models;
}

/* excerpt is NULL for the whole selection. */
static int check(const struct question *q, const struct excerpt *excerpt, json_t *all,
		 struct error *err)
{
	g_autoptr(GArray) params = ARRAY_OF(struct param);
	struct question report = { q->store, excerpt ? &excerpt->selection : q->selection, params,
				   q->indexes };
	AUTO_PLAN struct plan plan = { 0 };
	g_autoptr(Rows) rows = NULL;

	g_array_append_vals(params, &(struct param){ "by", "cpu_model,function" }, 1);

	int rc = plan_read(&report, &plan, err);
	if (rc == 0)
		rc = rows_gather(&report, &plan, &rows, err);
	if (rc != 0)
		return rc;

	json_auto_t *models = summarise(rows, plan.cut);
	if (excerpt)
		json_object_update_new(json_array_get(models, 0),
				       json_pack("{si ss}", "hosts", excerpt->hosts, "since",
						 format_time(excerpt->selection.since_ns).text));
	json_array_extend(all, models);
	return 0;
}

int add_cross_checks(const struct question *q, json_t *answer, struct error *err)
{
	g_autoptr(GArray) excerpts = ARRAY_OF(struct excerpt);
	json_auto_t *all = json_array();
	int rc = excerpts_choose(q, MOST_SAMPLES, excerpts, err);

	if (rc == 0 && !excerpts->len)
		rc = check(q, NULL, all, err);
	for (guint i = 0; rc == 0 && i < excerpts->len; i++)
		rc = check(q, ARRAY_AT(excerpts, struct excerpt, i), all, err);
	json_object_set(answer, "cross_checks", rc == 0 ? all : json_null());
	if (rc != -E2BIG)
		return rc;
	json_object_set_new(answer, "cross_checks_reason", json_string(err->text));
	return 0;
}
