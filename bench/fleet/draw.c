#include "bench/fleet/draw.h"

#include <inttypes.h>
#include <math.h>

#include "bench/fleet/dice.h"

#define SECONDS ((double)INTERVAL_NS / SECOND)
#define MIB (UINT64_C(1) << 20)

/* A tenant, while its part of a batch is drawn. */
struct part {
	const struct drawer *drawer;
	const struct service *service;
	const struct source *source;
	struct instance instance;
	struct batch *batch;
	uint32_t *label_sets; /* by the stock's set and the worker: the batch's set, plus 1 */
	const char *container, *pod, *version;
};

static const struct source *source_of(const struct drawer *d, const struct tenant *t)
{
	return ARRAY_AT(d->stock->sources, struct source, t->service % d->stock->sources->len);
}

static void add_label(GArray *labels, const char *name, const char *value)
{
	struct batch_label label = { name, value };

	g_array_append_val(labels, label);
}

static void name_instance(struct part *p)
{
	uint64_t id = p->instance.container, more = mix(id, 1);
	char text[40];

	g_snprintf(text, sizeof(text), "%012" PRIx64, id >> 16);
	p->container = batch_text(p->batch, text);
	g_snprintf(text, sizeof(text), "%08x-%04x-%04x-%04x-%012" PRIx64, (uint32_t)more,
		   (uint16_t)(more >> 32), (uint16_t)(more >> 48), (uint16_t)id, mix(id, 2) >> 16);
	p->pod = batch_text(p->batch, text);
	g_snprintf(text, sizeof(text), "1.%" PRIu64, p->instance.version % 10000);
	p->version = batch_text(p->batch, text);
}

static uint32_t label_set(struct part *p, uint32_t real_set, uint32_t worker)
{
	uint32_t *known = &p->label_sets[real_set * MAX_WORKERS + worker];

	if (*known)
		return *known - 1;

	const GArray *real = p->drawer->stock->all->label_sets->pdata[real_set];
	GArray *set = batch_add_label_set(p->batch);
	char thread[16];

	g_snprintf(thread, sizeof(thread), "%.9s-%u", ARRAY_AT(real, struct batch_label, 1)->value,
		   p->instance.first_thread + worker);
	add_label(set, "service", p->service->name);
	add_label(set, "process", ARRAY_AT(real, struct batch_label, 0)->value);
	add_label(set, "thread", batch_text(p->batch, thread));
	add_label(set, "container", p->container);
	add_label(set, "pod", p->pod);
	add_label(set, "version", p->version);
	*known = p->batch->label_sets->len;
	return *known - 1;
}

/* In separate passes, so that their cache misses overlap. */
static void draw_samples(struct part *p, uint32_t n, uint64_t *dice)
{
	const struct batch_sample *real = ARRAY_AT(p->drawer->stock->all->samples,
						   struct batch_sample, p->source->first_sample);
	GArray *out = p->batch->samples;
	guint first = out->len;

	g_array_set_size(out, first + n);
	for (guint i = first; i < out->len; i++)
		*ARRAY_AT(out, struct batch_sample, i) = real[roll_below(dice, p->source->samples)];
	for (guint i = first; i < out->len; i++)
		frames_expect(p->drawer->frames, ARRAY_AT(out, struct batch_sample, i)->stack);
	for (guint i = first; i < out->len; i++) {
		struct batch_sample *s = ARRAY_AT(out, struct batch_sample, i);
		uint32_t worker = roll_below(dice, p->service->workers);

		s->tid = (uint32_t)((p->instance.container + s->tid + worker) % 4000000);
		s->label_set = label_set(p, s->label_set, worker);
		s->stack = frames_copy(p->drawer->frames, s->stack);
		s->period_us = (uint32_t)(s->period_us * p->source->rate / AGENT_RATE);
	}
}

/* In the recording's proportion to samples, but no more than most, which then weigh more. */
static void draw_events(struct part *p, uint32_t samples, double most, uint64_t *dice)
{
	double due = (double)samples * p->source->events / p->source->samples;
	double scale = p->source->rate / AGENT_RATE * MAX(due / most, 1);
	const GArray *real = p->drawer->stock->all->events;
	GArray *out = p->batch->events;
	guint first = out->len;

	g_array_set_size(out, first + roll_round(dice, MIN(due, most)));
	for (guint i = first; i < out->len; i++)
		*ARRAY_AT(out, struct batch_event, i) =
			*ARRAY_AT(real, struct batch_event,
				  p->source->first_event + roll_below(dice, p->source->events));
	for (guint i = first; i < out->len; i++)
		frames_expect(p->drawer->frames, ARRAY_AT(out, struct batch_event, i)->stack);
	for (guint i = first; i < out->len; i++) {
		struct batch_event *e = ARRAY_AT(out, struct batch_event, i);

		e->label_set = label_set(p, e->label_set, roll_below(dice, p->service->workers));
		e->stack = frames_copy(p->drawer->frames, e->stack);
		e->weight = MAX(e->weight * scale, 1);
	}
}

static void draw_tenant(const struct drawer *d, const struct host *h, const struct tenant *t,
			struct batch *b, uint64_t *dice)
{
	g_autofree uint32_t *sets =
		g_new0(uint32_t, (size_t)MAX_WORKERS * d->stock->all->label_sets->len);
	struct part p = { .drawer = d,
			  .service = &d->layout->services[t->service],
			  .source = source_of(d, t),
			  .instance = layout_instance(d->layout, t, b->start_unix_ns),
			  .batch = b,
			  .label_sets = sets };
	uint64_t builds[ORIGINS] = { [ORIGIN_KERNEL] = mix(ORIGIN_KERNEL, h->kernel),
				     [ORIGIN_IMAGE] = mix(ORIGIN_IMAGE, p.service->image),
				     [ORIGIN_SERVICE] = p.instance.build,
				     [ORIGIN_PROCESS] = p.instance.container };
	double load = roll_between(dice, 0.7, 1.3);
	uint32_t n = roll_round(dice, h->rate * SECONDS * t->share * load);

	name_instance(&p);
	frames_aim(d->frames, b, builds);
	draw_samples(&p, n, dice);
	draw_events(&p, n, AGENT_RATE * SECONDS * h->cpus * t->share, dice);
}

/* The i-th of n rising times. */
static uint64_t time_us(uint32_t i, uint32_t n, uint64_t *dice)
{
	return (uint64_t)(roll_between(dice, i, i + 1) / n * SECONDS * 1e6);
}

#define SHUFFLE_IN_TIME(type, array, dice)                                                         \
	for (guint i = 0; i < (array)->len; i++) {                                                 \
		guint other = i + roll_below(dice, (array)->len - i);                              \
		type item = g_array_index(array, type, other);                                     \
                                                                                                   \
		item.time_us = time_us(i, (array)->len, dice);                                     \
		g_array_index(array, type, other) = g_array_index(array, type, i);                 \
		g_array_index(array, type, i) = item;                                              \
	}

static void copy_counts(const struct batch *all, struct batch *b)
{
	ARRAY_EACH(struct batch_sample, s, b->samples) {
		const struct batch_group *g = ARRAY_AT(b->groups, struct batch_group, s->group);
		uint32_t first = b->counts->len;

		if (!verdict_is_valid(s->verdict))
			continue;
		g_array_append_vals(b->counts, ARRAY_AT(all->counts, uint64_t, s->first_count),
				    g->n_counters);
		s->first_count = first;
		/* Its own recording may have had a shorter probe effect. */
		s->length_ns = MAX(s->length_ns, (uint32_t)batch_time_probe(b, g).mean + 2);
	}
}

/* As an agent's, the probe effect is measured anew for each batch. */
static void copy_settings(const struct batch *all, const struct host *h, struct batch *b,
			  uint64_t *dice)
{
	double probe = roll_between(dice, 0.9, 1.1);

	b->agent_version = all->agent_version;
	b->engine = all->engine;
	b->trigger = all->trigger;
	b->rate = b->effective_rate = b->event_rate = AGENT_RATE;
	b->window_ns = all->window_ns;
	b->cpus = h->cpus;
	b->counts_kernel = all->counts_kernel;
	b->budget_cores = 0.005 * h->cpus;
	b->probe_ns =
		(struct batch_probe){ all->probe_ns.mean * probe, all->probe_ns.error * probe };
	g_array_append_vals(b->groups, all->groups->data, all->groups->len);
	g_array_append_vals(b->missing, all->missing->data, all->missing->len);
	g_array_append_vals(b->metrics, all->metrics->data, all->metrics->len);
	ARRAY_EACH(struct batch_group, g, b->groups) {
		g->probe_ns.mean *= probe;
		g->probe_ns.error *= probe;
		for (uint32_t i = 0; i < g->n_counters; i++)
			g->ways[i].weight =
				round(g->ways[i].weight * probe * all->rate / AGENT_RATE);
	}
	add_label(b->labels, "host", h->name);
	add_label(b->labels, "cpu_model", h->cpu_model);
	add_label(b->labels, "zone", h->zone);
}

/* A real batch's records, scaled by samples. Those of its first CPU are repeated for each. */
static void add_overhead(const struct source *source, struct batch *b, uint64_t *dice)
{
	ARRAY_EACH(const struct batch_overhead, real, source->overhead) {
		uint32_t copies = real->cpu < 0 ? 1 : real->cpu == 0 ? b->cpus : 0;

		for (uint32_t cpu = 0; cpu < copies; cpu++) {
			double scale = roll_between(dice, 0.5, 1.5) * b->samples->len /
				       source->overhead_samples / copies;
			struct batch_overhead o = *real;

			o.cpu = real->cpu < 0 ? -1 : (int32_t)cpu;
			o.count = (uint64_t)ceil((double)o.count * scale);
			o.time_ns = (uint64_t)((double)o.time_ns * scale);
			g_array_append_val(b->overhead, o);
		}
	}
}

struct batch *draw_batch(const struct drawer *d, const struct host *h, int64_t start_unix_ns)
{
	uint64_t dice = mix(h->seed, (uint64_t)start_unix_ns);
	struct batch *b = batch_new();

	b->start_unix_ns = start_unix_ns;
	b->duration_ns = INTERVAL_NS;
	copy_settings(d->stock->all, h, b, &dice);
	for (uint32_t i = 0; i < h->n_tenants; i++)
		draw_tenant(d, h, &h->tenants[i], b, &dice);
	SHUFFLE_IN_TIME(struct batch_sample, b->samples, &dice)
	SHUFFLE_IN_TIME(struct batch_event, b->events, &dice)
	copy_counts(d->stock->all, b);
	add_overhead(source_of(d, &h->tenants[h->n_tenants - 1]), b, &dice);
	b->memory = (struct batch_memory){ 28 * MIB + UINT64_C(4096) * roll_below(&dice, 2048),
					   40 * MIB, 4 * MIB, 64 * MIB };
	if (roll_below(&dice, 100) == 0)
		batch_add_loss(b, "ring_full", 1 + roll_below(&dice, 20), true);
	if (roll_below(&dice, 30) == 0)
		batch_add_loss(b, "unreadable_files", 1 + roll_below(&dice, 3), false);
	return b;
}
