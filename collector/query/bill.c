#include "collector/query/bill.h"

#include <string.h>

#include "collector/query/answers.h"
#include "collector/query/ceilings.h"

#define AGENT_KIND "agent"

/* A record, or one stage of it. */
struct item {
	char *name;
	int cpu;
	bool measured_only; /* part of its identity, where methods are kept apart */
	bool estimated;     /* any of it */
	double count, time_ns;
	GTree *stages; /* of struct item; NULL in a stage */
};

struct bill {
	enum itemising itemising;
	struct usage_sum usage;
	double overhead_ns, lost;
	GTree *records; /* of struct item */
	json_t *losses;
};

/* Kinds go backwards, as released answers have them: the agent last. */
static int record_order(const void *left, const void *right, void *unused)
{
	const struct item *a = left, *b = right;
	int order = strcmp(b->name, a->name);

	if (!order)
		order = COMPARE(a->cpu, b->cpu);
	return order ? order : COMPARE(a->measured_only, b->measured_only);
}

/* In a sample's way through the agent; then unknown stages, and what has none. */
static size_t stage_rank(const char *name)
{
	static const char *const known[] = { "drain", "unwind", "names", "encode", "upload" };
	size_t rank = 0;

	while (rank < G_N_ELEMENTS(known) && strcmp(known[rank], name) != 0)
		rank++;
	return rank + !*name;
}

static int stage_order(const void *left, const void *right, void *unused)
{
	const char *a = ((const struct item *)left)->name, *b = ((const struct item *)right)->name;
	size_t rank_a = stage_rank(a), rank_b = stage_rank(b);

	return rank_a != rank_b ? COMPARE(rank_a, rank_b) : strcmp(a, b);
}

static void item_free(void *owned)
{
	struct item *item = owned;

	if (item->stages)
		g_tree_unref(item->stages);
	g_free(item->name);
	g_free(item);
}

struct bill *bill_new(enum itemising itemising)
{
	struct bill *b = g_new(struct bill, 1);

	*b = (struct bill){ itemising,
			    .records = g_tree_new_full(record_order, NULL, NULL, item_free),
			    .losses = json_object() };
	return b;
}

void bill_add_usage(struct bill *b, const struct usage_sum *sum)
{
	struct usage_sum *u = &b->usage;

	u->batches += sum->batches;
	u->samples += sum->samples;
	u->wire_bytes += sum->wire_bytes;
	u->capacity_ns += sum->capacity_ns;
	u->steps += sum->steps;
	u->budget_ns += sum->budget_ns;
	u->budgeted_ns += sum->budgeted_ns;
	u->budgeted_capacity_ns += sum->budgeted_capacity_ns;
	u->capacity_with_memory_ns += sum->capacity_with_memory_ns;
	u->memory.resident_bytes = MAX(u->memory.resident_bytes, sum->memory.resident_bytes);
	u->memory.peak_bytes = MAX(u->memory.peak_bytes, sum->memory.peak_bytes);
	u->memory.bpf_bytes = MAX(u->memory.bpf_bytes, sum->memory.bpf_bytes);
	u->memory.limit_bytes = MAX(u->memory.limit_bytes, sum->memory.limit_bytes);
}

static struct item *charge(GTree *items, struct item key, const struct overhead_sum *sum,
			   size_t *added)
{
	struct item *item = g_tree_lookup(items, &key);

	if (!item) {
		item = g_memdup2(&key, sizeof(key));
		item->name = g_strdup(key.name);
		g_tree_insert(items, item, item);
		++*added;
	}
	item->estimated |= !sum->measured;
	item->count += sum->count;
	item->time_ns += sum->time_ns;
	return item;
}

size_t bill_add_overhead(struct bill *b, const struct overhead_sum *sum)
{
	/* Scripts rely on there being one record for the agent. */
	bool is_split = strcmp(sum->kind, AGENT_KIND) != 0;
	struct item key = {
		.name = (char *)sum->kind,
		.cpu = is_split && b->itemising != EACH_KIND ? sum->cpu : -1,
		.measured_only =
			is_split && b->itemising == EACH_KIND_CPU_AND_METHOD && sum->measured,
	};
	size_t added = 0;
	struct item *record = charge(b->records, key, sum, &added);

	b->overhead_ns += sum->time_ns;
	if (is_split && !*sum->stage)
		return added;
	if (!record->stages)
		record->stages = g_tree_new_full(stage_order, NULL, NULL, item_free);
	charge(record->stages, (struct item){ .name = (char *)sum->stage }, sum, &added);
	return added;
}

void bill_add_loss(struct bill *b, const struct loss_sum *sum)
{
	double before = json_number_value(json_object_get(b->losses, sum->reason));

	json_object_set_new(b->losses, sum->reason, json_count(before + sum->count));
	b->lost += sum->samples ? sum->count : 0;
}

const struct usage_sum *bill_usage(const struct bill *b)
{
	return &b->usage;
}

double bill_percent(const struct bill *b)
{
	return b->usage.capacity_ns > 0 ? 100 * b->overhead_ns / b->usage.capacity_ns : NAN;
}

static json_t *with_amounts(json_t *object, const struct bill *b, const struct item *item,
			    double count)
{
	json_object_update_new(object,
			       json_pack("{so so ss sf}", "count", json_count(count), "time_ns",
					 json_count(item->time_ns), "method",
					 item->estimated ? "estimated" : "measured", "percent",
					 100 * item->time_ns / b->usage.capacity_ns));
	return object;
}

static json_t *stages_to_json(const struct bill *b, GTree *stages)
{
	json_t *list = json_array();

	for (GTreeNode *n = g_tree_node_first(stages); n; n = g_tree_node_next(n)) {
		const struct item *stage = g_tree_node_value(n);
		json_t *named = json_pack("{ss?}", "stage", *stage->name ? stage->name : NULL);

		json_array_append_new(list, with_amounts(named, b, stage, stage->count));
	}
	return list;
}

json_t *bill_records(const struct bill *b)
{
	json_t *list = json_array();

	for (GTreeNode *n = g_tree_node_first(b->records); n; n = g_tree_node_next(n)) {
		const struct item *item = g_tree_node_value(n);
		json_t *record = json_pack("{ss so}", "kind", item->name, "cpu",
					   item->cpu < 0 ? json_null() : json_integer(item->cpu));

		with_amounts(record, b, item,
			     strcmp(item->name, AGENT_KIND) == 0 ? b->usage.batches : item->count);
		if (item->stages)
			json_object_set_new(record, "stages", stages_to_json(b, item->stages));
		json_array_append_new(list, record);
	}
	return list;
}

static json_t *with_coverage(json_t *figure, double part, double whole)
{
	if (part > 0 && part < whole)
		json_object_set_new(figure, "coverage", json_real(part / whole));
	return figure;
}

static json_t *mean_budget(const struct usage_sum *u)
{
	if (u->budgeted_ns == 0)
		return budget_to_json(0, 0);
	return budget_to_json(u->budget_ns / u->budgeted_ns,
			      100 * u->budget_ns / u->budgeted_capacity_ns);
}

void bill_describe(const struct bill *b, json_t *object)
{
	const struct usage_sum *u = &b->usage;
	double throttled = json_number_value(json_object_get(b->losses, "throttled"));

	json_object_update_new(
		object, json_pack("{so ss* sf so so so so}", "total_percent",
				  u->batches > 0 ? json_real(bill_percent(b)) : json_null(),
				  "reason", u->batches > 0 ? NULL : "no batches in the selection",
				  "capacity_seconds", u->capacity_ns / 1e9, "batches",
				  json_count(u->batches), "samples", json_count(u->samples),
				  "bytes", json_count(u->wire_bytes), "records", bill_records(b)));
	json_object_update_new(
		object,
		json_pack("{so sO so so so}", "lost", json_count(b->lost), "losses", b->losses,
			  "throttled", json_count(throttled), "budget",
			  with_coverage(mean_budget(u), u->budgeted_capacity_ns, u->capacity_ns),
			  "memory",
			  with_coverage(memory_to_json(&u->memory), u->capacity_with_memory_ns,
					u->capacity_ns)));
}

void bill_free(struct bill *b)
{
	if (!b)
		return;
	g_tree_unref(b->records);
	json_decref(b->losses);
	g_free(b);
}
