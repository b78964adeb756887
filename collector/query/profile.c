/* Whole stacks with each frame's module, and every counter's count: what pprof's format holds. */
#include <string.h>

#include "base/fields.h"
#include "base/intern.h"
#include "base/units.h"
#include "collector/query/counts.h"
#include "collector/query/namer.h"
#include "collector/query/plan.h"

/* Each is a number of JSON in memory. */
#define MAX_COUNTS 8000000

const struct flag profile_flags[] = {
	{ "by", 0, "LABEL,..", "keep stacks apart by these labels" },
	{ "limit", 0, "N", "only the N heaviest stacks" },
	{ "step", 0, "TIME", "keep stacks apart by periods of this length" },
	{ "function", 0, "NAME", "only the stacks of this function" },
	{ "focus", 0, "FUNCTION", "only the stacks that pass through this function" },
	{ "weight", 0, "EVENT", "weigh stacks by this event" },
	{ 0 },
};

struct stack {
	json_t *json;
	struct row_sums sums;
	double weight;
};

struct frame {
	json_t *json, *number; /* NULL until a stack that is kept has it; stacks share the second */
	bool wanted, focused;
};

struct profile {
	const struct plan *plan;
	struct namer *namer;
	struct menu *menu;
	struct row_sums selected, whole;
	GHashTable *known; /* a function to its struct frame */
	struct intern *identities;
	GArray *stacks; /* struct stack, by the number of its identity */
};

static void frame_free(void *frame)
{
	json_decref(((struct frame *)frame)->json);
	json_decref(((struct frame *)frame)->number);
	g_free(frame);
}

static void stack_clear(void *stack)
{
	json_decref(((struct stack *)stack)->json);
	row_sums_clear(&((struct stack *)stack)->sums);
}

static struct frame *frame_of(struct profile *p, const struct function_name *f)
{
	struct frame *frame = g_hash_table_lookup(p->known, f);

	if (!frame) {
		frame = g_new0(struct frame, 1);
		frame->wanted =
			p->plan->function && namer_is_called(p->namer, f, p->plan->function);
		frame->focused = p->plan->focus && namer_is_called(p->namer, f, p->plan->focus);
		g_hash_table_insert(p->known, (void *)f, frame);
	}
	return frame;
}

static json_t *number_frame(struct profile *p, const struct function_name *f)
{
	struct frame *frame = frame_of(p, f);

	if (!frame->number) {
		json_auto_t *source = namer_source(p->namer, f);

		frame->number = json_integer(0);
		frame->json = json_pack("{so ss ss sO sO}", "function", namer_name(p->namer, f),
					"module", f->module, "module_id", f->module_id, "file",
					json_object_get(source, "file"), "line",
					json_object_get(source, "line"));
	}
	return frame->number;
}

static bool is_kept(struct profile *p, const struct cell *cell)
{
	if (p->plan->function && !frame_of(p, cell->function)->wanted)
		return false;
	for (size_t i = 0; p->plan->focus && i < cell->depth; i++)
		if (frame_of(p, cell->stack[i])->focused)
			return true;
	return !p->plan->focus;
}

static json_t *stack_json(struct profile *p, const struct cell *cell)
{
	json_t *frames = json_array();

	for (size_t i = cell->depth; i-- > 0;)
		json_array_append(frames, number_frame(p, cell->stack[i]));
	return json_pack("{so sO* ss*}", "frames", frames, "labels",
			 json_object_size(cell->labels) ? cell->labels : NULL, "time",
			 p->plan->grouping.step_ns ? format_time(cell->time_ns).text : NULL);
}

static void add_cell(void *ctx, const struct cell *cell)
{
	struct profile *p = ctx;
	guint set = menu_add_set(p->menu, cell->counters);
	uint64_t identity[2 + BATCH_MAX_DEPTH] = { 0 };
	size_t depth = MIN(cell->depth, BATCH_MAX_DEPTH);
	bool added;

	row_sums_add(&p->selected, cell, set);
	if (!is_kept(p, cell))
		return;
	identity[0] = (uint64_t)cell->time_ns;
	identity[1] = (uintptr_t)cell->labels;
	for (size_t i = 0; i < depth; i++)
		identity[2 + i] = (uintptr_t)cell->stack[i];

	uint32_t number =
		intern_add(p->identities, identity, (2 + depth) * sizeof(*identity), &added);

	if (added)
		g_array_append_vals(p->stacks, &(struct stack){ stack_json(p, cell) }, 1);
	row_sums_add(&ARRAY_AT(p->stacks, struct stack, number)->sums, cell, set);
	row_sums_add(&p->whole, cell, set);
}

static double count(const struct profile *p, const struct stack *s, const struct column *counter)
{
	return count_of(&s->sums, &p->selected, counter).estimate.value;
}

static int by_name(const void *a, const void *b)
{
	static const char *const keys[] = { "function", "module", "module_id", "file" };
	const json_t *x = (*(struct frame *const *)a)->json, *y = (*(struct frame *const *)b)->json;
	int order = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(keys) && !order; i++)
		order = strcmp(text_at(x, keys[i]), text_at(y, keys[i]));
	return order;
}

/* Each store gives its cells in an order of its own, which must not show. */
static json_t *frames_json(struct profile *p)
{
	g_autoptr(GPtrArray) used = g_ptr_array_new();
	json_t *all = json_array();
	GHashTableIter it;
	void *frame;

	for (g_hash_table_iter_init(&it, p->known); g_hash_table_iter_next(&it, NULL, &frame);)
		if (((struct frame *)frame)->json)
			g_ptr_array_add(used, frame);
	g_ptr_array_sort(used, by_name);
	for (guint i = 0; i < used->len; i++) {
		json_integer_set(((struct frame *)used->pdata[i])->number, i);
		json_array_append(all, ((struct frame *)used->pdata[i])->json);
	}
	return all;
}

static int by_identity(const json_t *a, const json_t *b)
{
	const json_t *x = json_object_get(a, "frames"), *y = json_object_get(b, "frames");
	int order = COMPARE(json_array_size(x), json_array_size(y));

	for (size_t i = 0; i < json_array_size(x) && !order; i++)
		order = COMPARE(json_integer_value(json_array_get(x, i)),
				json_integer_value(json_array_get(y, i)));
	if (order)
		return order;

	g_autofree char *one = json_dumps(a, JSON_SORT_KEYS),
			*other = json_dumps(b, JSON_SORT_KEYS);

	return strcmp(one, other);
}

/* As floats, since sums that were added up in another order differ in their last digits. */
static int by_weight(const void *a, const void *b)
{
	const struct stack *x = a, *y = b;
	int order = COMPARE((float)y->weight, (float)x->weight);

	return order ? order : by_identity(x->json, y->json);
}

static json_t *stacks_json(struct profile *p, const GPtrArray *counters,
			   const struct column *weight)
{
	json_t *all = json_array();

	ARRAY_EACH(struct stack, s, p->stacks)
		s->weight = weight ? count(p, s, weight) : s->sums.tally.cpu_ns;
	g_array_sort(p->stacks, by_weight);
	ARRAY_EACH(struct stack, s, p->stacks) {
		if (p->plan->limit && json_array_size(all) == (size_t)p->plan->limit)
			break;

		json_t *counts = json_array();

		for (guint i = 0; i < counters->len; i++)
			json_array_append_new(counts, json_real(count(p, s, counters->pdata[i])));
		json_object_update_new(
			s->json,
			json_pack("{sI so so}", "samples", (json_int_t)s->sums.tally.samples,
				  "cpu_ns", json_count(s->sums.tally.cpu_ns), "counts", counts));
		json_array_append(all, s->json);
	}
	return all;
}

static int describe(struct profile *p, json_t *answer, struct error *err)
{
	g_autoptr(GPtrArray) counters = g_ptr_array_new();
	json_auto_t *names = json_array();
	const struct column *weight = NULL;

	if (p->plan->weight &&
	    counts_find(&p->selected, p->menu, p->plan->weight, &weight, err) < 0)
		return error_wrap(err, -EINVAL, "weight");
	ARRAY_EACH(const struct column, counter, menu_counters(p->menu)) {
		if (count_of(&p->selected, &p->selected, counter).estimate.status != ESTIMATE_OK)
			continue;
		g_ptr_array_add(counters, (void *)counter);
		json_array_append_new(names, json_string(counter->name));
	}
	if ((uint64_t)counters->len * p->stacks->len > MAX_COUNTS)
		return error_set(err, -E2BIG,
				 "the answer would pass the limit of %d counts; ask for less time "
				 "or fewer labels",
				 MAX_COUNTS);

	json_t *frames = frames_json(p);

	json_object_update_new(
		answer, json_pack("{sI sf so sO ss* sI so so}", "samples",
				  (json_int_t)p->whole.tally.samples, "cpu_seconds",
				  p->whole.tally.cpu_ns / 1e9, "events",
				  counts_json(&p->whole, &p->selected, menu_counters(p->menu)),
				  "counters", names, "weight", weight ? weight->name : NULL,
				  "total_stacks", (json_int_t)p->stacks->len, "frames", frames,
				  "stacks", stacks_json(p, counters, weight)));
	return 0;
}

int answer_profile(const struct question *q, json_t *answer, struct error *err)
{
	AUTO_PLAN struct plan plan = { 0 };
	int rc = plan_read(q, &plan, err);

	if (rc < 0)
		return rc;

	struct grouping by = { .function = plan.function != NULL,
			       .stack = true,
			       .labels = plan.grouping.labels,
			       .step_ns = plan.grouping.step_ns,
			       .events = true };
	g_autoptr(Namer) namer = namer_new(q->indexes);
	g_autoptr(Menu) menu = menu_new();
	g_autoptr(GHashTable) known = g_hash_table_new_full(NULL, NULL, NULL, frame_free);
	g_autoptr(Intern) identities = intern_new();
	g_autoptr(GArray) stacks = ARRAY_OF(struct stack);
	struct profile p = { &plan, namer, menu, .known = known, identities, stacks };

	g_array_set_clear_func(stacks, stack_clear);
	rc = q->store->ops->cells(q->store, q->selection, &by, add_cell, &p, err);
	if (rc == 0)
		rc = describe(&p, answer, err);
	row_sums_clear(&p.selected);
	row_sums_clear(&p.whole);
	return rc < 0 ? rc : add_losses(q, answer, err);
}
