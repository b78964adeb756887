/* What profiling cost and lost: in all, and for each group of hosts and period that is asked for.
 */
#include <string.h>

#include "base/labels.h"
#include "base/text.h"
#include "base/units.h"
#include "collector/query/answers.h"
#include "collector/query/bill.h"
#include "collector/query/json.h"

#define MOST_STEPS 1000
#define MOST_ROWS 100000

const struct flag overhead_flags[] = {
	{ "by", 0, "KEY,..", "beside kind: host, cpu, or a label of hosts such as cpu_model" },
	{ "step", 0, "TIME", "split the bill into periods of this length" },
	{ 0 },
};

struct group {
	int64_t time_ns;
	json_t *labels;
	char *name; /* the labels as text */
	struct bill *bill;
};

struct ledger {
	json_t *keys;      /* an object, for its keys: those of `by`, after "kind" */
	int64_t step_ns;   /* or 0 */
	json_t *available; /* likewise: the labels that the hosts have */
	struct bill *whole, *by_kind;
	GTree *groups; /* of struct group; NULL if none are asked for */
	size_t rows;   /* in all the groups */
	json_t *steps;

	/* One slot's sums mostly come together. */
	struct slot last_slot;
	struct group *last_group;
};

static bool is_label(const char *key)
{
	return strcmp(key, "kind") != 0 && strcmp(key, "cpu") != 0;
}

static int group_identity(const void *left, const void *right, void *unused)
{
	const struct group *a = left, *b = right;

	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: strcmp(a->name, b->name);
}

static void group_free(void *owned)
{
	struct group *g = owned;

	json_decref(g->labels);
	g_free(g->name);
	bill_free(g->bill);
	g_free(g);
}

static struct group *find_group(struct ledger *l, struct slot slot)
{
	struct group *wanted = g_new(struct group, 1);
	const char *key;
	json_t *unused;

	*wanted = (struct group){ slot.time_ns, json_object() };
	json_object_foreach(l->keys, key, unused) {
		json_t *value = json_object_get(slot.labels, key);

		if (is_label(key))
			json_object_set(wanted->labels, key, value ? value : json_null());
	}
	wanted->name = json_text(wanted->labels, JSON_COMPACT);

	struct group *found = g_tree_lookup(l->groups, wanted);
	if (found) {
		group_free(wanted);
		return found;
	}
	wanted->bill = bill_new(json_object_get(l->keys, "cpu") ? EACH_KIND_AND_CPU : EACH_KIND);
	g_tree_insert(l->groups, wanted, wanted);
	l->rows++;
	return wanted;
}

/* NULL if there are no groups, or already too many. */
static struct bill *bill_of(struct ledger *l, struct slot slot)
{
	if (!l->groups || l->rows > MOST_ROWS)
		return NULL;
	if (slot.labels != l->last_slot.labels || slot.time_ns != l->last_slot.time_ns) {
		l->last_slot = slot;
		l->last_group = find_group(l, slot);
	}
	return l->last_group->bill;
}

static void on_usage(void *ctx, struct slot slot, const struct usage_sum *sum)
{
	struct ledger *l = ctx;
	struct bill *own = bill_of(l, slot);

	json_object_update_missing(l->available, slot.labels);
	bill_add_usage(l->whole, sum);
	bill_add_usage(l->by_kind, sum);
	if (own)
		bill_add_usage(own, sum);
}

static void on_overhead(void *ctx, struct slot slot, const struct overhead_sum *sum)
{
	struct ledger *l = ctx;
	struct bill *own = bill_of(l, slot);

	bill_add_overhead(l->whole, sum);
	bill_add_overhead(l->by_kind, sum);
	if (own)
		l->rows += bill_add_overhead(own, sum);
}

static void on_loss(void *ctx, struct slot slot, const struct loss_sum *sum)
{
	struct ledger *l = ctx;
	struct bill *own = bill_of(l, slot);

	bill_add_loss(l->whole, sum);
	if (own)
		bill_add_loss(own, sum);
}

static void on_step(void *ctx, const struct host_step *s)
{
	/* A feature is on or off, and has no amounts. */
	bool has_amounts = s->before != 0 || s->after != 0;

	json_array_append_new(
		((struct ledger *)ctx)->steps,
		json_pack("{ss ss ss ss so so ss}", "time", format_time(s->time_ns).text, "host",
			  s->host, "action", s->action, "subject", s->subject, "before",
			  has_amounts ? json_real(s->before) : json_null(), "after",
			  has_amounts ? json_real(s->after) : json_null(), "reason", s->reason));
}

static int add_keys(struct ledger *l, const char *list, struct error *err)
{
	g_auto(GStrv) keys = text_list(list);

	if (!*keys)
		return error_set(err, -EINVAL, "by: it names no key; try host or cpu");
	for (char **key = keys; *key; key++) {
		if (label_check_name(*key, err) < 0)
			return error_wrap(err, -EINVAL, "by");
		json_object_set_new(l->keys, *key, json_true());
	}
	if (json_object_size(l->keys) > BATCH_MAX_LABELS)
		return error_set(err, -EINVAL, "by: the limit is %d keys", BATCH_MAX_LABELS);
	return 0;
}

static int read_params(struct ledger *l, const GArray *params, struct error *err)
{
	int rc = 0;

	ARRAY_EACH(const struct param, p, params) {
		if (rc == 0 && strcmp(p->name, "by") == 0)
			rc = add_keys(l, p->value, err);
		if (rc == 0 && strcmp(p->name, "step") == 0)
			rc = read_step(p->value, &l->step_ns, err);
	}
	if (params_get(params, "by") || l->step_ns)
		l->groups = g_tree_new_full(group_identity, NULL, NULL, group_free);
	return rc;
}

/* A key that no host has is far more often a slip than a wish for one group of nulls. */
static int check_groups(const struct ledger *l, struct error *err)
{
	g_autofree const char **known = sorted_keys(l->available);
	const char *key;
	json_t *unused;

	json_object_foreach(l->keys, key, unused) {
		if (json_object_get(l->available, key) || bill_usage(l->whole)->batches == 0)
			continue;

		g_autofree char *hint = text_suggest(key, known);
		return error_set(err, -EINVAL,
				 "by: the bill is for whole hosts, and none has the label '%s'; %s",
				 key, hint);
	}
	if (l->rows > MOST_ROWS)
		return error_set(err, -E2BIG,
				 "the answer would have over %d rows; ask for less time, fewer "
				 "keys or a longer step",
				 MOST_ROWS);
	return 0;
}

/* In each period the costliest comes first, since that is the one to look at among a thousand. */
static int group_order(const void *left, const void *right)
{
	const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;
	int order = COMPARE(bill_percent(b->bill), bill_percent(a->bill));

	return a->time_ns == b->time_ns && order ? order : group_identity(a, b, NULL);
}

static void add_groups(const struct ledger *l, json_t *answer)
{
	g_autoptr(GPtrArray) sorted = g_ptr_array_new();
	json_t *keys = json_array(), *groups = json_array(), *unused;
	const char *key;

	json_object_foreach(l->keys, key, unused)
		json_array_append_new(keys, json_string(key));
	for (GTreeNode *n = g_tree_node_first(l->groups); n; n = g_tree_node_next(n))
		g_ptr_array_add(sorted, g_tree_node_value(n));
	g_ptr_array_sort(sorted, group_order);
	for (guint i = 0; i < sorted->len; i++) {
		const struct group *g = sorted->pdata[i];
		json_t *group = json_pack("{ss* sO}", "time",
					  l->step_ns ? format_time(g->time_ns).text : NULL,
					  "labels", g->labels);

		bill_describe(g->bill, group);
		json_array_append_new(groups, group);
	}
	if (l->step_ns)
		json_object_set_new(answer, "step_ns", json_integer(l->step_ns));
	json_object_update_new(answer, json_pack("{so so}", "keys", keys, "groups", groups));
}

static void ledger_clear(struct ledger *l)
{
	json_decref(l->keys);
	json_decref(l->available);
	json_decref(l->steps);
	bill_free(l->whole);
	bill_free(l->by_kind);
	if (l->groups)
		g_tree_unref(l->groups);
}

int answer_overhead(const struct question *q, json_t *answer, struct error *err)
{
	__attribute__((cleanup(ledger_clear))) struct ledger l = {
		.keys = json_pack("{sb}", "kind", true),
		.available = json_pack("{sn sn sn sn}", "kind", "cpu", "host", "cpu_model"),
		.whole = bill_new(EACH_KIND_CPU_AND_METHOD),
		.by_kind = bill_new(EACH_KIND),
		.steps = json_array(),
	};
	int rc = read_params(&l, q->params, err);
	struct bill_request request = { l.step_ns, MOST_STEPS, on_usage, on_overhead,
					on_loss,   on_step,    &l };

	if (rc == 0)
		rc = q->store->ops->bill(q->store, q->selection, &request, err);
	if (rc == 0)
		rc = check_groups(&l, err);
	if (rc < 0)
		return rc;

	double left_out = bill_usage(l.whole)->steps - (double)json_array_size(l.steps);
	bill_describe(l.whole, answer);
	json_object_update_new(answer,
			       json_pack("{so sO so}", "kinds", bill_records(l.by_kind), "steps",
					 l.steps, "steps_left_out", json_count(left_out)));
	if (l.groups)
		add_groups(&l, answer);
	return 0;
}
