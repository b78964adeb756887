#include <math.h>

#include "batch/codec.h"
#include "batch/envelope.h"
#include "proto/batch.pb-c.h"

/* The message borrows the batch's strings; all else is in a pool that is freed at once. */
static void *pool_alloc(GPtrArray *pool, size_t n, size_t size)
{
	void *p = g_malloc0_n(n + 1, size);

	g_ptr_array_add(pool, p);
	return p;
}

static void *new_message(GPtrArray *pool, const ProtobufCMessageDescriptor *type)
{
	void *message = pool_alloc(pool, 0, type->sizeof_message);

	protobuf_c_message_init(type, message);
	return message;
}

#define NEW(type) new_message(pool, &saccade__##type##__descriptor)
/* Gives the repeated field of message m room for n items. */
#define SIZE(m, field, n)                                                                          \
	((m)->n_##field = (n), (m)->field = pool_alloc(pool, n, sizeof(typeof(*(m)->field))))

static void put_labels(GPtrArray *pool, Saccade__Label **out, const GArray *labels)
{
	ARRAY_EACH(const struct batch_label, label, labels) {
		Saccade__Label *m = *out++ = NEW(label);

		m->name = (char *)label->name;
		m->value = (char *)label->value;
	}
}

static void put_label_sets(GPtrArray *pool, Saccade__Batch *m, const struct batch *b)
{
	put_labels(pool, SIZE(m, labels, b->labels->len), b->labels);
	SIZE(m, label_sets, b->label_sets->len);
	for (guint i = 0; i < b->label_sets->len; i++) {
		const GArray *labels = b->label_sets->pdata[i];
		Saccade__LabelSet *set = m->label_sets[i] = NEW(label_set);

		put_labels(pool, SIZE(set, labels, labels->len), labels);
	}
}

static Saccade__Probe *probe_message(GPtrArray *pool, struct batch_probe probe)
{
	Saccade__Probe *m = NEW(probe);

	m->mean = probe.mean;
	m->error = probe.error;
	return m;
}

static Saccade__Group *group_message(GPtrArray *pool, const struct batch_group *g)
{
	Saccade__Group *m = NEW(group);

	m->share = g->share;
	m->core_type = (char *)g->core_type;
	m->probe_ns = probe_message(pool, g->probe_ns);
	m->window_cycles = g->window_cycles;
	SIZE(m, counters, g->n_counters);
	for (uint32_t i = 0; i < g->n_counters; i++) {
		m->counters[i] = NEW(counter);
		m->counters[i]->name = (char *)g->names[i];
		m->counters[i]->probe = probe_message(pool, g->probes[i]);
		m->counters[i]->precision = (char *)g->ways[i].precision;
		m->counters[i]->unsampled = (char *)g->ways[i].unsampled;
		m->counters[i]->weight = g->ways[i].weight;
	}
	return m;
}

static Saccade__Metric *metric_message(GPtrArray *pool, const struct batch_metric *metric)
{
	Saccade__Metric *m = NEW(metric);

	m->name = (char *)metric->name;
	m->formula = (char *)metric->formula;
	m->unit = (char *)metric->unit;
	m->reason = (char *)metric->reason;
	m->core_type = (char *)metric->core_type;
	return m;
}

static Saccade__Calibration *calibration_message(GPtrArray *pool, const struct batch_calibration *c)
{
	Saccade__Calibration *m = NEW(calibration);
	char **event = SIZE(m, event, c->latencies->len);
	double *mean = SIZE(m, mean, c->latencies->len);

	m->file = (char *)c->file;
	m->cpu = (char *)c->cpu;
	ARRAY_EACH(const struct batch_latency, l, c->latencies) {
		*event++ = (char *)l->event;
		*mean++ = l->mean;
	}
	return m;
}

static Saccade__Sampling *sampling_message(GPtrArray *pool, const struct batch *b)
{
	Saccade__Sampling *m = NEW(sampling);
	Saccade__Group **group = SIZE(m, groups, b->groups->len);
	Saccade__Missing **missing = SIZE(m, missing, b->missing->len);
	Saccade__Metric **metrics = SIZE(m, metrics, b->metrics->len);

	m->engine = (char *)b->engine;
	m->trigger = (char *)b->trigger;
	m->rate = b->rate;
	m->effective_rate = b->effective_rate;
	m->event_rate = b->event_rate;
	m->window_ns = b->window_ns;
	m->cpus = b->cpus;
	m->counts_kernel = b->counts_kernel;
	m->config_version = b->config_version;
	m->budget_cores = b->budget_cores;
	m->cpuid = (char *)b->cpuid;
	m->calibration = *b->calibration.file ? calibration_message(pool, &b->calibration) : NULL;
	m->n_shed = b->shed->len;
	m->shed = (char **)b->shed->pdata;
	m->probe_ns = probe_message(pool, b->probe_ns);
	ARRAY_EACH(const struct batch_group, g, b->groups)
		*group++ = group_message(pool, g);
	ARRAY_EACH(const struct batch_metric, metric, b->metrics)
		*metrics++ = metric_message(pool, metric);
	ARRAY_EACH(const struct batch_missing, counter, b->missing) {
		Saccade__Missing *out = *missing++ = NEW(missing);

		out->name = (char *)counter->name;
		out->reason = (char *)counter->reason;
	}
	return m;
}

static void put_functions(GPtrArray *pool, Saccade__Batch *m, const struct batch *b)
{
	Saccade__Module **modules = SIZE(m, modules, b->modules->len);
	Saccade__Functions *columns = m->functions = NEW(functions);
	uint32_t *module = SIZE(columns, module, b->functions->len);
	uint64_t *start = SIZE(columns, start, b->functions->len);
	char **name = SIZE(columns, name, b->functions->len);

	ARRAY_EACH(const struct batch_module, in, b->modules) {
		Saccade__Module *out = *modules++ = NEW(module);

		out->id = (char *)in->id;
		out->name = (char *)in->name;
		out->kernel = in->kernel;
	}
	ARRAY_EACH(const struct batch_function, f, b->functions) {
		*module++ = f->module;
		*start++ = f->start;
		*name++ = (char *)f->name;
	}
}

static Saccade__Stacks *stacks_message(GPtrArray *pool, const GArray *nodes)
{
	Saccade__Stacks *m = NEW(stacks);

	SIZE(m, caller_distance, nodes->len);
	SIZE(m, function, nodes->len);
	SIZE(m, offset, nodes->len);
	for (guint i = 0; i < nodes->len; i++) {
		const struct batch_node *node = ARRAY_AT(nodes, struct batch_node, i);

		m->caller_distance[i] = node->caller == BATCH_NO_CALLER ? 0 : i - node->caller;
		m->function[i] = node->function;
		m->offset[i] = node->offset;
	}
	return m;
}

static Saccade__Samples *samples_message(GPtrArray *pool, const struct batch *b)
{
	Saccade__Samples *m = NEW(samples);
	guint n = b->samples->len;
	uint64_t *time_step = SIZE(m, time_step_us, n), last_us = 0;
	uint32_t *tid = SIZE(m, tid, n), *label_set = SIZE(m, label_set, n);
	uint32_t *stack = SIZE(m, stack, n), *period = SIZE(m, period_us, n);
	uint32_t *verdict = SIZE(m, verdict, n), *group = SIZE(m, group, n);
	uint32_t *length = SIZE(m, length_ns, n), *hazard = SIZE(m, hazard, n);
	protobuf_c_boolean *unwatched = SIZE(m, unwatched, n);

	m->n_hazard = m->n_unwatched = 0;

	ARRAY_EACH(const struct batch_sample, s, b->samples) {
		*time_step++ = s->time_us - last_us;
		last_us = s->time_us;
		*tid++ = s->tid;
		*label_set++ = s->label_set;
		*stack++ = s->stack;
		*period++ = s->period_us;
		*verdict++ = s->verdict;
		*group++ = s->group;
		*length++ = s->length_ns;
		*hazard++ = s->hazard;
		*unwatched++ = s->unwatched;
		m->n_hazard = s->hazard ? n : m->n_hazard;
		m->n_unwatched = s->unwatched ? n : m->n_unwatched;
	}
	m->n_counts = b->counts->len;
	m->counts = (void *)b->counts->data;
	return m;
}

static Saccade__Events *events_message(GPtrArray *pool, const GArray *events)
{
	Saccade__Events *m = NEW(events);
	guint n = events->len;
	uint64_t *time_step = SIZE(m, time_step_us, n), last_us = 0;
	uint32_t *label_set = SIZE(m, label_set, n), *stack = SIZE(m, stack, n);
	uint32_t *group = SIZE(m, group, n), *counter = SIZE(m, counter, n);
	uint32_t *log_weight = SIZE(m, log_weight, n);

	ARRAY_EACH(const struct batch_event, e, events) {
		*time_step++ = e->time_us - last_us;
		last_us = e->time_us;
		*label_set++ = e->label_set;
		*stack++ = e->stack;
		*group++ = e->group;
		*counter++ = e->counter;
		*log_weight++ = (uint32_t)lround(BATCH_WEIGHT_STEPS * log2(e->weight));
	}
	return m;
}

static Saccade__Totals *totals_message(GPtrArray *pool, const struct batch_totals *t)
{
	Saccade__Totals *m = NEW(totals);
	guint n = t->rows->len;
	uint32_t *label_set = SIZE(m, label_set, n), *name = SIZE(m, name, n);
	uint64_t *amount = SIZE(m, amount, n), *unknown = SIZE(m, unknown_ns, n);

	m->n_names = t->names->len;
	m->names = (char **)t->names->pdata;
	m->shortfall = (char *)t->shortfall;
	m->steal_ns = t->steal_ns;
	m->wanted_ns = t->wanted_ns;
	ARRAY_EACH(const struct batch_total, row, t->rows) {
		*label_set++ = row->label_set;
		*name++ = row->name;
		*amount++ = row->amount;
		*unknown++ = row->unknown_ns;
	}
	return m;
}

static void put_accounts(GPtrArray *pool, Saccade__Batch *m, const struct batch *b)
{
	Saccade__Overhead **overhead = SIZE(m, overhead, b->overhead->len);
	Saccade__Loss **losses = SIZE(m, losses, b->losses->len);

	m->batches_dropped = b->batches_dropped;
	ARRAY_EACH(const struct batch_overhead, in, b->overhead) {
		Saccade__Overhead *out = *overhead++ = NEW(overhead);

		out->kind = (char *)in->kind;
		out->cpu = in->cpu;
		out->count = in->count;
		out->time_ns = in->time_ns;
		out->measured = in->measured;
		out->stage = (char *)in->stage;
	}
	ARRAY_EACH(const struct batch_loss, in, b->losses) {
		Saccade__Loss *out = *losses++ = NEW(loss);

		out->reason = (char *)in->reason;
		out->count = in->count;
		out->samples = in->samples;
	}
}

static Saccade__Memory *memory_message(GPtrArray *pool, const struct batch_memory *memory)
{
	Saccade__Memory *m = NEW(memory);

	m->resident_bytes = memory->resident_bytes;
	m->peak_bytes = memory->peak_bytes;
	m->bpf_bytes = memory->bpf_bytes;
	m->limit_bytes = memory->limit_bytes;
	return m;
}

static void put_steps(GPtrArray *pool, Saccade__Batch *m, const GArray *steps)
{
	Saccade__Step **next = SIZE(m, steps, steps->len);

	ARRAY_EACH(const struct batch_step, in, steps) {
		Saccade__Step *out = *next++ = NEW(step);

		out->time_us = in->time_us;
		out->action = (char *)in->action;
		out->subject = (char *)in->subject;
		out->before = in->before;
		out->after = in->after;
		out->reason = (char *)in->reason;
	}
}

int batch_encode(const struct batch *b, GBytes **out, struct error *err)
{
	g_autoptr(GPtrArray) pool = g_ptr_array_new_with_free_func(g_free);
	Saccade__Batch *m = NEW(batch);

	m->run_id = (ProtobufCBinaryData){ sizeof(b->run_id), (uint8_t *)b->run_id };
	m->sequence = b->sequence;
	m->start_unix_ns = b->start_unix_ns;
	m->duration_ns = b->duration_ns;
	m->agent_version = (char *)b->agent_version;
	m->sampling = sampling_message(pool, b);
	m->stacks = stacks_message(pool, b->nodes);
	m->samples = samples_message(pool, b);
	m->events = events_message(pool, b->events);
	m->memory = memory_message(pool, &b->memory);
	m->totals = b->totals.names->len ? totals_message(pool, &b->totals) : NULL;
	put_label_sets(pool, m, b);
	put_functions(pool, m, b);
	put_accounts(pool, m, b);
	put_steps(pool, m, b->steps);

	uint8_t *packed = pool_alloc(pool, saccade__batch__get_packed_size(m), 1);
	return envelope_seal(packed, saccade__batch__pack(m, packed), out, err);
}
