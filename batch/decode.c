#include <math.h>
#include <string.h>

#include "batch/codec.h"
#include "batch/envelope.h"
#include "proto/batch.pb-c.h"

#define MALLOC_OVERHEAD 32
#define CHUNK_BYTES (64 << 10)
#define SMALL_BYTES 2048
#define ALIGNMENT 8
/* What a row takes at worst, in the batch and in those who work on it. */
#define SAMPLE_BYTES 384
#define EVENT_BYTES 96
#define TOTAL_BYTES 192
#define NODE_BYTES 64
#define FUNCTION_BYTES 128
/* A byte that is not UTF-8 is repaired as three. */
#define TEXT_GROWTH 3
#define MAX_ROWS (4 << 20)
#define MAX_ENTRIES (1 << 16)

_Static_assert((int)VERDICT_OTHER == SACCADE__VERDICT__INTERRUPTED + 1, "same numbers");

/*
 * Two bytes of protobuf can ask for a hundred of memory, so unpacking has a limit of its own. It is
 * all freed at once: a malloc() for each name would take a third of a collector's time. glibc's
 * obstack would do, but its macros add to a null pointer, which UBSan rejects.
 */
struct allowance {
	size_t spent, most;
	GPtrArray *chunks;
	char *spare;
	size_t spare_bytes;
};

static void *new_chunk(struct allowance *a, size_t size)
{
	g_ptr_array_add(a->chunks, g_malloc(size));
	return a->chunks->pdata[a->chunks->len - 1];
}

static void *limited_alloc(void *allowance, size_t size)
{
	struct allowance *a = allowance;

	a->spent += size + MALLOC_OVERHEAD;
	if (a->spent > a->most)
		return NULL;
	if (size >= SMALL_BYTES)
		return new_chunk(a, size);
	size = (size / ALIGNMENT + 1) * ALIGNMENT;
	if (a->spare_bytes < size)
		a->spare = new_chunk(a, a->spare_bytes = CHUNK_BYTES);
	a->spare_bytes -= size;
	return a->spare + a->spare_bytes;
}

static void free_later(void *allowance, void *p)
{
}

static bool all_equal(const size_t *lengths, size_t n)
{
	for (size_t i = 1; i < n; i++)
		if (lengths[i] != lengths[0])
			return false;
	return true;
}

#define ALL_EQUAL(...)                                                                             \
	all_equal((size_t[]){ __VA_ARGS__ }, sizeof((size_t[]){ __VA_ARGS__ }) / sizeof(size_t))

static int check_totals_and_latencies(const Saccade__Batch *m, struct error *err)
{
	const Saccade__Calibration *c = m->sampling->calibration;
	const Saccade__Totals *t = m->totals;

	if ((c && c->n_event != c->n_mean) ||
	    (t && !ALL_EQUAL(t->n_label_set, t->n_name, t->n_amount, t->n_unknown_ns)))
		return error_set(err, -EBADMSG, "damaged batch: its columns differ in length");
	if ((c && c->n_event > BATCH_MAX_LATENCIES) ||
	    (t && (t->n_names > BATCH_MAX_TOTAL_NAMES || t->n_name > MAX_ROWS)))
		return error_set(
			err, -EMSGSIZE,
			"oversized batch: the limit is %d latencies, and %d totals of %d kinds",
			BATCH_MAX_LATENCIES, MAX_ROWS, BATCH_MAX_TOTAL_NAMES);
	return 0;
}

/* What must hold before the message can be copied; batch_validate() checks the rest. */
static int check_shape(const Saccade__Batch *m, struct error *err)
{
	const Saccade__Functions *f = m->functions;
	const Saccade__Stacks *n = m->stacks;
	const Saccade__Samples *s = m->samples;
	const Saccade__Events *e = m->events;

	if (m->run_id.len != sizeof((struct batch){ 0 }.run_id) || !m->sampling || !f || !n || !s)
		return error_set(err, -EBADMSG,
				 "damaged batch: its identity or a table is missing");
	if (!ALL_EQUAL(f->n_module, f->n_start, f->n_name) ||
	    !ALL_EQUAL(n->n_caller_distance, n->n_function, n->n_offset) ||
	    !ALL_EQUAL(s->n_time_step_us, s->n_tid, s->n_label_set, s->n_stack, s->n_period_us,
		       s->n_verdict, s->n_group, s->n_length_ns) ||
	    (s->n_hazard && s->n_hazard != s->n_tid) ||
	    (s->n_unwatched && s->n_unwatched != s->n_tid) ||
	    (e && !ALL_EQUAL(e->n_time_step_us, e->n_label_set, e->n_stack, e->n_group,
			     e->n_counter, e->n_log_weight)))
		return error_set(err, -EBADMSG, "damaged batch: its columns differ in length");
	if (f->n_name > MAX_ROWS || n->n_function > MAX_ROWS || s->n_tid > MAX_ROWS ||
	    (e && e->n_stack > MAX_ROWS))
		return error_set(err, -EMSGSIZE,
				 "oversized batch: the limit is %d samples, frames or functions",
				 MAX_ROWS);

	size_t entries[] = { m->n_label_sets,
			     m->n_modules,
			     m->n_overhead,
			     m->n_losses,
			     m->sampling->n_groups,
			     m->sampling->n_missing,
			     m->sampling->n_metrics,
			     m->sampling->n_shed,
			     m->n_steps };
	for (size_t i = 0; i < G_N_ELEMENTS(entries); i++)
		if (entries[i] > MAX_ENTRIES)
			return error_set(err, -EMSGSIZE,
					 "oversized batch: the limit is %d label sets, modules or "
					 "records",
					 MAX_ENTRIES);
	for (size_t i = 0; i < m->sampling->n_groups; i++)
		if (m->sampling->groups[i]->n_counters > BATCH_MAX_COUNTERS)
			return error_set(err, -EMSGSIZE,
					 "oversized batch: the limit is %d counters in a group",
					 BATCH_MAX_COUNTERS);
	return check_totals_and_latencies(m, err);
}

static struct batch_probe take_probe(const Saccade__Probe *m)
{
	return m ? (struct batch_probe){ m->mean, m->error } : (struct batch_probe){ 0 };
}

static const char *text_or_null(struct batch *b, const char *text)
{
	return *text ? batch_text(b, text) : NULL;
}

static struct batch_way take_way(struct batch *b, const Saccade__Counter *m)
{
	return (struct batch_way){ text_or_null(b, m->precision), text_or_null(b, m->unsampled),
				   m->weight };
}

static void take_calibration(struct batch *b, const Saccade__Calibration *m)
{
	if (!m)
		return;
	b->calibration.file = batch_text(b, m->file);
	b->calibration.cpu = batch_text(b, m->cpu);
	for (size_t i = 0; i < m->n_event; i++)
		g_array_append_vals(
			b->calibration.latencies,
			&(struct batch_latency){ batch_text(b, m->event[i]), m->mean[i] }, 1);
}

static void take_sampling(struct batch *b, const Saccade__Sampling *m)
{
	b->engine = batch_text(b, m->engine);
	b->trigger = batch_text(b, m->trigger);
	b->rate = m->rate;
	b->effective_rate = m->effective_rate;
	b->event_rate = m->event_rate;
	b->window_ns = m->window_ns;
	b->cpus = m->cpus;
	b->counts_kernel = m->counts_kernel;
	b->config_version = m->config_version;
	b->probe_ns = take_probe(m->probe_ns);
	b->cpuid = batch_text(b, m->cpuid);
	take_calibration(b, m->calibration);
	for (size_t i = 0; i < m->n_groups; i++) {
		const Saccade__Group *in = m->groups[i];
		struct batch_group g = {
			.n_counters = (uint32_t)in->n_counters,
			.share = in->share,
			.core_type = batch_text(b, in->core_type),
			.probe_ns = take_probe(in->probe_ns),
			.window_cycles = in->window_cycles,
		};

		for (size_t c = 0; c < in->n_counters; c++) {
			g.names[c] = batch_text(b, in->counters[c]->name);
			g.probes[c] = take_probe(in->counters[c]->probe);
			g.ways[c] = take_way(b, in->counters[c]);
		}
		g_array_append_val(b->groups, g);
	}
	for (size_t i = 0; i < m->n_metrics; i++) {
		const Saccade__Metric *in = m->metrics[i];
		struct batch_metric metric = { batch_text(b, in->name), batch_text(b, in->formula),
					       batch_text(b, in->unit), batch_text(b, in->reason),
					       batch_text(b, in->core_type) };

		g_array_append_val(b->metrics, metric);
	}
	for (size_t i = 0; i < m->n_missing; i++) {
		struct batch_missing counter = { batch_text(b, m->missing[i]->name),
						 batch_text(b, m->missing[i]->reason) };

		g_array_append_val(b->missing, counter);
	}
}

static void take_labels(struct batch *b, GArray *out, Saccade__Label *const *labels, size_t n)
{
	for (size_t i = 0; i < n; i++)
		batch_add_label(b, out, labels[i]->name, labels[i]->value);
}

static void take_functions(struct batch *b, const Saccade__Batch *m)
{
	const Saccade__Functions *columns = m->functions;

	for (size_t i = 0; i < m->n_modules; i++) {
		const Saccade__Module *in = m->modules[i];
		struct batch_module module = { batch_text(b, in->id), batch_text(b, in->name),
					       in->kernel };

		g_array_append_val(b->modules, module);
	}
	g_array_set_size(b->functions, (guint)columns->n_name);
	for (size_t i = 0; i < columns->n_name; i++) {
		struct batch_function f = { columns->module[i], columns->start[i],
					    batch_text(b, columns->name[i]) };

		*ARRAY_AT(b->functions, struct batch_function, i) = f;
	}
}

static void take_stacks(struct batch *b, const Saccade__Stacks *m)
{
	g_array_set_size(b->nodes, (guint)m->n_function);
	for (uint32_t i = 0; i < m->n_function; i++) {
		uint32_t distance = m->caller_distance[i];
		/* A caller before the first node becomes the node itself, which is invalid. */
		uint32_t caller = distance <= i ? i - distance : i;
		struct batch_node node = { distance ? caller : BATCH_NO_CALLER, m->function[i],
					   m->offset[i] };

		*ARRAY_AT(b->nodes, struct batch_node, i) = node;
	}
}

static uint64_t step_on(uint64_t *time_us, uint64_t step_us)
{
	if (!g_uint64_checked_add(time_us, *time_us, step_us))
		*time_us = UINT64_MAX;
	return *time_us;
}

static void take_samples(struct batch *b, const Saccade__Samples *m)
{
	uint64_t time_us = 0;
	uint32_t next_count = 0;

	g_array_set_size(b->samples, (guint)m->n_tid);
	for (size_t i = 0; i < m->n_tid; i++) {
		struct batch_sample s = {
			.time_us = step_on(&time_us, m->time_step_us[i]),
			.tid = m->tid[i],
			.label_set = m->label_set[i],
			.stack = m->stack[i],
			.period_us = m->period_us[i],
			.group = m->group[i],
			.length_ns = m->length_ns[i],
			.first_count = next_count,
			.verdict = MIN(m->verdict[i], VERDICT_OTHER),
			.hazard = m->n_hazard ? m->hazard[i] : 0,
			.unwatched = m->n_unwatched && m->unwatched[i],
		};

		if (verdict_is_valid(s.verdict) && s.group < b->groups->len)
			next_count += ARRAY_AT(b->groups, struct batch_group, s.group)->n_counters;
		*ARRAY_AT(b->samples, struct batch_sample, i) = s;
	}
	g_array_append_vals(b->counts, m->counts, (guint)m->n_counts);
}

static void take_events(struct batch *b, const Saccade__Events *m)
{
	uint64_t time_us = 0;

	for (size_t i = 0; m && i < m->n_stack; i++) {
		struct batch_event e = {
			.time_us = step_on(&time_us, m->time_step_us[i]),
			.label_set = m->label_set[i],
			.stack = m->stack[i],
			.group = m->group[i],
			.counter = m->counter[i],
			.weight = exp2((double)m->log_weight[i] / BATCH_WEIGHT_STEPS),
		};

		g_array_append_val(b->events, e);
	}
}

static void take_totals(struct batch *b, const Saccade__Totals *m)
{
	if (!m)
		return;
	b->totals.shortfall = batch_text(b, m->shortfall);
	b->totals.steal_ns = m->steal_ns;
	b->totals.wanted_ns = m->wanted_ns;
	for (size_t i = 0; i < m->n_names; i++)
		g_ptr_array_add(b->totals.names, (void *)batch_text(b, m->names[i]));
	for (size_t i = 0; i < m->n_name; i++) {
		struct batch_total row = { m->label_set[i], m->name[i], m->amount[i],
					   m->unknown_ns[i] };

		g_array_append_val(b->totals.rows, row);
	}
}

static void take_accounts(struct batch *b, const Saccade__Batch *m)
{
	b->batches_dropped = m->batches_dropped;
	for (size_t i = 0; i < m->n_overhead; i++) {
		const Saccade__Overhead *in = m->overhead[i];
		struct batch_overhead o = {
			batch_text(b, in->kind),   in->cpu, in->count, in->time_ns, in->measured,
			text_or_null(b, in->stage)
		};

		g_array_append_val(b->overhead, o);
	}
	for (size_t i = 0; i < m->n_losses; i++)
		batch_add_loss(b, m->losses[i]->reason, m->losses[i]->count, m->losses[i]->samples);
}

static void take_ceilings(struct batch *b, const Saccade__Batch *m)
{
	b->budget_cores = m->sampling->budget_cores;
	for (size_t i = 0; i < m->sampling->n_shed; i++)
		g_ptr_array_add(b->shed, (void *)batch_text(b, m->sampling->shed[i]));
	if (m->memory)
		b->memory = (struct batch_memory){ m->memory->resident_bytes, m->memory->peak_bytes,
						   m->memory->bpf_bytes, m->memory->limit_bytes };
	for (size_t i = 0; i < m->n_steps; i++) {
		const Saccade__Step *in = m->steps[i];
		struct batch_step step = { in->time_us,
					   batch_text(b, in->action),
					   batch_text(b, in->subject),
					   in->before,
					   in->after,
					   batch_text(b, in->reason) };

		g_array_append_val(b->steps, step);
	}
}

static int take_batch(const Saccade__Batch *m, struct batch **out, struct error *err)
{
	g_autoptr(Batch) b = batch_new();

	memcpy(b->run_id, m->run_id.data, sizeof(b->run_id));
	b->sequence = m->sequence;
	b->start_unix_ns = m->start_unix_ns;
	b->duration_ns = m->duration_ns;
	b->agent_version = batch_text(b, m->agent_version);
	take_sampling(b, m->sampling);
	take_labels(b, b->labels, m->labels, m->n_labels);
	for (size_t i = 0; i < m->n_label_sets; i++)
		take_labels(b, batch_add_label_set(b), m->label_sets[i]->labels,
			    m->label_sets[i]->n_labels);
	take_functions(b, m);
	take_stacks(b, m->stacks);
	take_samples(b, m->samples);
	take_events(b, m->events);
	take_totals(b, m->totals);
	take_accounts(b, m);
	take_ceilings(b, m);

	int rc = batch_validate(b, err);

	if (rc < 0)
		return error_wrap(err, rc, "damaged batch");
	*out = g_steal_pointer(&b);
	return 0;
}

/* The message is gone before the work on its rows begins, but not before its copy is whole. */
static size_t bytes_to_use(const Saccade__Batch *m, size_t content_bytes, size_t unpacked_bytes)
{
	size_t rows = m->samples->n_tid * SAMPLE_BYTES + m->stacks->n_function * NODE_BYTES +
		      m->functions->n_name * FUNCTION_BYTES +
		      (m->events ? m->events->n_stack * EVENT_BYTES : 0) +
		      (m->totals ? m->totals->n_name * TOTAL_BYTES : 0);

	return content_bytes * TEXT_GROWTH + unpacked_bytes + MAX(rows, unpacked_bytes);
}

static int no_room(size_t max_bytes, struct error *err)
{
	return error_set(err, -ENOBUFS, "oversized batch: the limit is %zu MiB in memory",
			 max_bytes >> 20);
}

static int decode(const void *data, size_t len, size_t max_bytes, bool with_use, struct batch **out,
		  struct error *err)
{
	g_autoptr(GBytes) content = NULL;
	int rc = envelope_open(data, len, &content, err);

	if (rc < 0)
		return rc;

	const uint8_t *packed = g_bytes_get_data(content, &len);
	g_autoptr(GPtrArray) chunks = g_ptr_array_new_with_free_func(g_free);
	struct allowance room = { 0, with_use ? max_bytes / 2 : max_bytes, chunks };
	ProtobufCAllocator allocator = { limited_alloc, free_later, &room };
	Saccade__Batch *m = saccade__batch__unpack(&allocator, len, packed);

	g_bytes_unref(g_steal_pointer(&content));
	if (!m && room.spent > room.most)
		return no_room(max_bytes, err);
	if (!m)
		return error_set(err, -EBADMSG, "damaged batch: its protobuf does not parse");
	rc = check_shape(m, err);
	if (rc == 0 && with_use && bytes_to_use(m, len, room.spent) > max_bytes)
		rc = no_room(max_bytes, err);
	return rc < 0 ? rc : take_batch(m, out, err);
}

int batch_decode(const void *data, size_t len, struct batch **out, struct error *err)
{
	int rc = decode(data, len, BATCH_MAX_MEMORY_BYTES, false, out, err);

	return rc == -ENOBUFS ? -EMSGSIZE : rc;
}

int batch_decode_within(const void *data, size_t len, size_t max_bytes, struct batch **out,
			struct error *err)
{
	if (envelope_content_bytes(data, len) > max_bytes / TEXT_GROWTH)
		return no_room(max_bytes, err);
	return decode(data, len, max_bytes, true, out, err);
}
