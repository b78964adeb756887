#include "collector/query/plan.h"

#include <string.h>

#include "base/array.h"
#include "base/labels.h"
#include "base/text.h"
#include "base/units.h"

const struct flag report_flags[] = {
	{ "by", 0, "KEY,..", "function (the default), leaf, module, stack or any label" },
	{ "sort", 0, "COLUMN", "share (the default), another column, a metric or a key" },
	{ "limit", 0, "N", "at most N rows, or 0 for all; a table shows 25" },
	{ "step", 0, "TIME", "split the rows into periods of this length" },
	{ "function", 0, "NAME", "only the rows of this function" },
	{ "inclusive", 0, NULL, "count each function with all that it calls" },
	{ "focus", 0, "FUNCTION", "only the stacks that pass through this function" },
	{ "weight", 0, "EVENT", "count this event in each row, or weigh folded stacks by it" },
	{ "estimator", 0, "NAME", "windows or events, in place of the better one for each figure" },
	CALIBRATION_FLAG,
	{ 0 },
};

static const char *const code_keys[] = { "function", "leaf", "module", "stack", NULL };

bool plan_has_key(const struct plan *plan, const char *key)
{
	return g_ptr_array_find_with_equal_func(plan->keys, key, g_str_equal, NULL);
}

/* A key that no sample has is far more often a slip than a wish for one row of nulls. */
static int check_label(const struct question *q, const char *name, struct error *err)
{
	json_auto_t *found = NULL;

	if (g_strv_contains(builtin_labels, name))
		return 0;

	int rc = find_labels(q, name, &found, err);
	if (rc < 0 || json_object_get(found, name))
		return rc;
	if (json_object_size(found) == 0)
		return label_check_name(name, err);
	for (const char *const *key = code_keys; *key; key++)
		json_object_set_new(found, *key, json_true());

	g_autofree const char **known = sorted_keys(found);
	g_autofree char *hint = text_suggest(name, known);
	return error_set(err, -EINVAL, "no sample has the label '%s'; %s", name, hint);
}

static int add_keys(const struct question *q, const char *list, struct plan *plan,
		    struct error *err)
{
	g_auto(GStrv) keys = text_list(list);

	if (!*keys)
		return error_set(err, -EINVAL, "by: it names no key; try function or service");
	for (char **key = keys; *key; key++) {
		bool is_label = !g_strv_contains(code_keys, *key);
		int rc = is_label ? check_label(q, *key, err) : 0;

		if (rc < 0)
			return error_wrap(err, rc, "by");
		if (plan_has_key(plan, *key))
			continue;
		g_ptr_array_add(plan->keys, g_strdup(*key));
		if (is_label)
			g_ptr_array_add(plan->labels, plan->keys->pdata[plan->keys->len - 1]);
	}
	return 0;
}

static int read_estimator(const char *name, struct plan *plan, struct error *err)
{
	for (plan->estimator = 0; plan->estimator < ESTIMATORS; plan->estimator++)
		if (strcmp(estimator_names[plan->estimator], name) == 0)
			return 0;

	g_autofree char *hint = text_suggest(name, estimator_names);
	return error_set(err, -EINVAL, "there is no estimator '%s'; %s", name, hint);
}

/* A flag has no value, and a URL may have one. */
static int read_switch(const struct param *p, bool *out, struct error *err)
{
	*out = g_strv_contains((const char *[]){ "", "true", "1", NULL }, p->value);
	if (*out || g_strv_contains((const char *[]){ "false", "0", NULL }, p->value))
		return 0;
	return error_set(err, -EINVAL, "%s: cannot read '%s'; write true or false", p->name,
			 p->value);
}

static int read_param(const struct question *q, const struct param *p, struct plan *plan,
		      struct error *err)
{
	if (strcmp(p->name, "by") == 0)
		return add_keys(q, p->value, plan, err);
	if (strcmp(p->name, "estimator") == 0)
		return read_estimator(p->value, plan, err);
	if (strcmp(p->name, "inclusive") == 0)
		return read_switch(p, &plan->cut.inclusive, err);
	if (strcmp(p->name, "focus") == 0 && (!*p->value || strcmp(p->value, plan->focus) != 0))
		return error_set(err, -EINVAL, "focus: name one function");
	if (strcmp(p->name, "limit") == 0 &&
	    parse_integer(p->value, 0, INT32_MAX, &plan->limit, err) < 0)
		return error_wrap(err, -EINVAL, "limit");
	return strcmp(p->name, "step") == 0 ? read_step(p->value, &plan->grouping.step_ns, err) : 0;
}

static void choose_grouping(struct plan *plan)
{
	struct grouping *by = &plan->grouping;
	struct cut *cut = &plan->cut;
	bool of_stacks = plan_has_key(plan, "stack");
	bool of_functions = plan_has_key(plan, "function") || plan->function;

	by->leaf = plan_has_key(plan, "leaf");
	by->function = of_functions || (plan_has_key(plan, "module") && !by->leaf);
	if (by->leaf)
		cut->grain = GRAIN_LEAF;
	else if (of_functions)
		cut->grain = GRAIN_FUNCTION;
	else
		cut->grain = by->function ? GRAIN_MODULE : GRAIN_LABELS;
	/* Whole stacks and labels include their callees anyway. */
	cut->inclusive &= cut->grain != GRAIN_LABELS && !of_stacks;
	cut->by_callers = cut->inclusive || plan->focus;
	by->stack = of_stacks || cut->by_callers;
	by->events = !of_stacks || plan->weight;
	by->windows = of_stacks                 ? WINDOWS_NONE
		      : cut_keeps_windows(*cut) ? WINDOWS_KEPT
						: WINDOWS_VALID;
	g_ptr_array_add(plan->labels, NULL);
	by->labels = (const char *const *)plan->labels->pdata;
}

int plan_read(const struct question *q, struct plan *plan, struct error *err)
{
	const char *sort = params_get(q->params, "sort"), *weight = params_get(q->params, "weight");

	*plan = (struct plan){
		.keys = g_ptr_array_new_with_free_func(g_free),
		.labels = g_ptr_array_new(),
		.function = params_get(q->params, "function"),
		.estimator = ESTIMATORS,
		.focus = params_get(q->params, "focus"),
		.weight = weight,
		.sort = sort     ? sort
			: weight ? WEIGHT_COLUMN
				 : "share",
	};
	ARRAY_EACH(const struct param, p, q->params) {
		int rc = read_param(q, p, plan, err);

		if (rc < 0)
			return rc;
	}
	if (plan->keys->len == 0)
		g_ptr_array_add(plan->keys, g_strdup("function"));
	choose_grouping(plan);
	if (plan->cut.inclusive && plan->grouping.leaf &&
	    (plan_has_key(plan, "function") || plan->function))
		return error_set(
			err, -EINVAL,
			"inclusive: a row is about one frame, so ask for function or leaf, not both; --focus narrows the stacks");
	if (plan->weight && plan->estimator == BY_WINDOWS)
		return error_set(
			err, -EINVAL,
			"weight: counts come from event samples; leave out --estimator windows");
	return 0;
}

void plan_clear(struct plan *plan)
{
	if (!plan->keys)
		return;
	g_ptr_array_unref(g_steal_pointer(&plan->keys));
	g_ptr_array_unref(g_steal_pointer(&plan->labels));
}
