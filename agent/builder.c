#include "agent/builder.h"

#include <math.h>
#include <string.h>

#include "agent/overhead/laps.h"
#include "base/clock.h"
#include "base/intern.h"
#include "symbols/demangle.h"

#define MAX_ENTRIES 30000
#define MAX_BYTES (16 << 20)
/* In memory: in the batch, in its tables here, and once more while it is encoded. */
#define SAMPLE_BYTES 160
#define NODE_BYTES 100
#define FUNCTION_BYTES 160
#define TEXT_COPIES 3

_Static_assert(WINDOW_MAX_COUNTERS <= BATCH_MAX_COUNTERS, "a group holds a window's counters");
_Static_assert(HAZARD_CERTAIN == BATCH_HAZARD_CERTAIN, "one unit");

struct builder {
	struct batch *batch;
	const struct namers *namers;
	int64_t start_ns;
	size_t max_bytes;
	uint64_t last_sample_us, last_event_us;
	struct intern *modules, *functions, *nodes, *label_sets;
	GString *key;
	GPtrArray *labels;  /* of the sample at hand */
	struct stack stack; /* likewise */
};

struct builder *builder_new(struct batch *b, const struct namers *namers, int64_t start_ns,
			    size_t max_bytes)
{
	struct builder *builder = g_new(struct builder, 1);

	*builder = (struct builder){
		.batch = b,
		.namers = namers,
		.start_ns = start_ns,
		.max_bytes = MIN(max_bytes, MAX_BYTES),
		.modules = intern_new(),
		.functions = intern_new(),
		.nodes = intern_new(),
		.label_sets = intern_new(),
		.key = g_string_new(NULL),
		.labels = g_ptr_array_new(),
	};
	return builder;
}

static uint32_t intern_texts(struct builder *builder, struct intern *table,
			     const char *const *texts, size_t n, bool *added)
{
	g_string_truncate(builder->key, 0);
	for (size_t i = 0; i < n; i++)
		g_string_append_len(builder->key, texts[i], (gssize)strlen(texts[i]) + 1);
	return intern_add(table, builder->key->str, builder->key->len, added);
}

static uint32_t add_module(struct builder *builder, const struct frame *f)
{
	struct batch *b = builder->batch;
	const char *texts[] = { f->module_id, f->module, f->kernel ? "kernel" : "" };
	bool added;
	uint32_t index =
		intern_texts(builder, builder->modules, texts, G_N_ELEMENTS(texts), &added);

	if (added) {
		struct batch_module module = { batch_text(b, f->module_id),
					       batch_text(b, f->module), f->kernel };

		g_array_append_val(b->modules, module);
	}
	return index;
}

static uint32_t add_function(struct builder *builder, uint32_t module, const struct frame *f)
{
	/* Files with one build ID can differ in their names, and must not lend them to each other.
	 */
	uint64_t key[] = { module, f->start, f->name ? frame_start_of_name(f->name) : 0 };
	bool added;
	uint32_t index = intern_add(builder->functions, key, sizeof(key), &added);

	if (added) {
		g_autofree char *name = f->name ? demangle(f->name) : NULL;
		struct batch_function function = { module, f->start,
						   name ? batch_text(builder->batch, name) : "" };

		g_array_append_val(builder->batch->functions, function);
	}
	return index;
}

static uint32_t add_stack(struct builder *builder, const struct frame *frames, size_t depth)
{
	uint32_t caller = BATCH_NO_CALLER, module = 0;

	for (size_t i = depth; i-- > 0;) {
		const struct frame *f = &frames[i];

		/* Most calls stay in their module, whose texts are then the very same. */
		if (i + 1 == depth || f->module != f[1].module || f->module_id != f[1].module_id)
			module = add_module(builder, f);

		struct batch_node node = { caller, add_function(builder, module, f), f->offset };
		bool added;

		caller = intern_add(builder->nodes, &node, sizeof(node), &added);
		if (added)
			g_array_append_val(builder->batch->nodes, node);
	}
	return caller;
}

uint32_t builder_add_labels(struct builder *builder, const GPtrArray *labels)
{
	const char *const *texts = (const char *const *)labels->pdata;
	bool added;
	uint32_t index = intern_texts(builder, builder->label_sets, texts, labels->len, &added);
	GArray *set = added ? batch_add_label_set(builder->batch) : NULL;

	for (guint i = 0; set && i < labels->len; i += 2)
		batch_add_label(builder->batch, set, texts[i], texts[i + 1]);
	return index;
}

static enum verdict judge(const struct window *w, const struct frame *opened_in,
			  const struct frame *closed_in)
{
	static const enum verdict rejections[] = {
		[WINDOW_UNOPENED] = VERDICT_UNOPENED,
		[WINDOW_SWITCHED] = VERDICT_SWITCHED,
		[WINDOW_TOO_SHORT] = VERDICT_TOO_SHORT,
		[WINDOW_TOO_LONG] = VERDICT_TOO_LONG,
		[WINDOW_COUNTERS_STOPPED] = VERDICT_COUNTERS_STOPPED,
		[WINDOW_INTERRUPTED] = VERDICT_INTERRUPTED,
	};

	if (w->status != WINDOW_VALID)
		return w->status < G_N_ELEMENTS(rejections) ? rejections[w->status] : VERDICT_OTHER;
	if (!opened_in->module || !frame_same_module(opened_in, closed_in))
		return VERDICT_CROSSED_MODULE;
	return opened_in->start == closed_in->start ? VERDICT_KEPT : VERDICT_CROSSED;
}

/* Without the probe effect. */
static double net_length_ns(const struct sample_record *r, const struct batch_group *g)
{
	if (!r->ps_per_cycle)
		return r->window.length_ns - g->probe_ns.mean;
	return ((double)r->window.counts[0] - g->probes[0].mean) * r->ps_per_cycle / PS_PER_NS;
}

/* CPUs enter their records slightly out of order, and a batch's times never decrease. */
static uint64_t time_of(const struct builder *builder, const struct sample_record *r,
			uint64_t *last_us)
{
	int64_t time_us = ((int64_t)r->window.closed_ns - builder->start_ns) / US;

	return *last_us = MAX(*last_us, (uint64_t)MAX(time_us, 0));
}

static void add_event(struct builder *builder, const struct sample_record *r, struct batch_event e)
{
	e.time_us = time_of(builder, r, &builder->last_event_us);
	e.group = r->group;
	g_array_append_val(builder->batch->events, e);
}

static void add_sample(struct builder *builder, const struct sample_record *r,
		       const struct batch_group *group, uint32_t label_set, uint32_t stack)
{
	struct batch *b = builder->batch;
	struct batch_sample s = {
		.time_us = time_of(builder, r, &builder->last_sample_us),
		.tid = r->tid,
		.label_set = label_set,
		.stack = stack,
		.period_us = MAX(r->period_us, 1),
		.group = r->group,
		.first_count = b->counts->len,
		.verdict = judge(&r->window, &builder->stack.opened_in, builder->stack.function),
		.unwatched = !r->watched,
	};
	double net_ns = net_length_ns(r, group);

	/* The kernel judged it by a probe effect that may since have moved. */
	if (verdict_is_valid(s.verdict) && net_ns < group->probe_ns.mean / 4 + 2)
		s.verdict = VERDICT_TOO_SHORT;
	if (verdict_is_valid(s.verdict)) {
		s.length_ns = (uint32_t)llround(net_ns + group->probe_ns.mean);
		s.hazard = MIN(r->hazard, BATCH_HAZARD_CERTAIN);
		g_array_append_vals(b->counts, r->window.counts, group->n_counters);
	}
	g_array_append_val(b->samples, s);

	/* Where cycles end periods, their counter has overflowed, and this is its event sample. */
	if (r->ps_per_cycle && r->watched && b->event_rate > 0)
		add_event(builder, r,
			  (struct batch_event){
				  .label_set = label_set,
				  .stack = stack,
				  .weight = fmax(1, (double)s.period_us * US * PS_PER_NS /
							    r->ps_per_cycle) });
}

void builder_add(struct builder *builder, const struct sample_record *r)
{
	const struct batch_group *group =
		ARRAY_AT(builder->batch->groups, struct batch_group, r->group);
	struct process *p = processes_sampled(builder->namers->processes, r);

	/* Its group changed while it was being taken. */
	if (r->weight && r->counter >= group->n_counters)
		return;
	laps_switch(STAGE_NAMES);
	g_ptr_array_set_size(builder->labels, 0);
	if (!labeler_describe(builder->namers->labeler, r, p, group->core_type, builder->labels))
		return;
	laps_switch(STAGE_UNWIND);
	laps_count(STAGE_UNWIND, 1);
	walker_name(builder->namers->walker, p, r, &builder->stack);
	laps_switch(STAGE_ENCODE);

	uint32_t label_set = builder_add_labels(builder, builder->labels);
	uint32_t stack = add_stack(builder, builder->stack.frames, builder->stack.depth);

	if (r->weight)
		add_event(builder, r,
			  (struct batch_event){
				  .label_set = label_set,
				  .stack = stack,
				  .counter = r->counter,
				  .weight = ldexp((double)r->weight, -TAP_WEIGHT_BITS) });
	else
		add_sample(builder, r, group, label_set, stack);
}

void builder_add_late_name(struct builder *builder, const struct frame *named)
{
	add_function(builder, add_module(builder, named), named);
}

bool builder_is_full(const struct builder *builder)
{
	const struct batch *b = builder->batch;

	size_t bytes = ((size_t)b->samples->len + b->events->len) * SAMPLE_BYTES +
		       (size_t)b->nodes->len * NODE_BYTES +
		       (size_t)b->functions->len * FUNCTION_BYTES + b->text_bytes * TEXT_COPIES;

	return bytes >= builder->max_bytes || b->label_sets->len >= MAX_ENTRIES ||
	       b->modules->len >= MAX_ENTRIES;
}

void builder_free(struct builder *builder)
{
	if (!builder)
		return;
	intern_free(builder->modules);
	intern_free(builder->functions);
	intern_free(builder->nodes);
	intern_free(builder->label_sets);
	g_string_free(builder->key, TRUE);
	g_ptr_array_unref(builder->labels);
	g_free(builder);
}
