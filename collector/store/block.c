#include "collector/store/block.h"

#include <stdlib.h>
#include <string.h>

#include "base/intern.h"

_Static_assert(BATCH_MAX_COUNTERS < MOMENTS_MAX_QUANTITIES, "time and a group's counters fit");

/* Services share a slice up to at least this many sightings, as each takes 100 bytes more. */
#define SHARED_SLICE 64

/*
 * These numbers are part of the store's format. The samples are packed as the head and then each
 * slice, end to end.
 */
enum head_column {
	LABEL_SET_ID,
	SERVICE_SET_ID,
	LABEL_SET_SLICE,
	GROUP_COUNTER_SET,
	GROUP_QUANTITIES,
	GROUP_REALS, /* each one's share, then its probes, their errors and its weights */
	TOTAL_TIME_US,
	TOTAL_LABEL_SET,
	TOTAL_COUNTER_SET,
	TOTAL_CPU_NS,
	TOTAL_UNKNOWN_NS,
	TOTAL_AMOUNT,
};

/* A sighting takes these columns in a row. */
enum {
	TIME_STEP_US,
	LABEL_SET,
	FUNCTION,
	GROUP,
	NODE,
	SIGHTING_COLUMNS,
};

enum slice_column {
	SAMPLES = 0,
	EVENTS = SIGHTING_COLUMNS,
	FLAGS = 2 * SIGHTING_COLUMNS,
	THREAD_SHARE, /* a float's bits */
	PERIOD_US,
	KEPT_US,
	VALID_US,
	RAW, /* each valid window's quantities in turn */
	EVENT_COUNTER,
	EVENT_WEIGHT,
};

enum stack_column {
	FUNCTION_ID,
	NODE_CALLER_DISTANCE,
	NODE_FUNCTION,
	NODE_OFFSET,
};

enum flag_bit {
	IN_KERNEL,
	CUT,
	UNWATCHED,
	VERDICT, /* and the bits above it */
};

struct service {
	uint32_t number;
	size_t sightings;
};

static int smallest_first(const void *a, const void *b)
{
	return COMPARE(((const struct service *)a)->sightings,
		       ((const struct service *)b)->sightings);
}

void block_plan_slices(struct block_label_set *sets, size_t n)
{
	g_autoptr(Intern) numbers = intern_new();
	g_autofree struct service *services = g_new0(struct service, n + 1);
	g_autofree uint32_t *slices = g_new0(uint32_t, n + 1);
	size_t total = 0, count = 0, filled = 0;
	uint32_t slice = 0;

	for (struct block_label_set *set = sets; set < sets + n; set++) {
		uint32_t number = set->slice =
			intern_add(numbers, &set->service, sizeof(set->service), NULL);

		services[number] =
			(struct service){ number, services[number].sightings + set->sightings };
		count = MAX(count, number + 1);
		total += set->sightings;
	}
	qsort(services, count, sizeof(*services), smallest_first);
	for (const struct service *s = services; s < services + count; s++) {
		if (filled &&
		    filled + s->sightings > MAX(SHARED_SLICE, 2 * total / BLOCK_MAX_SLICES) &&
		    slice + 1 < BLOCK_MAX_SLICES) {
			slice++;
			filled = 0;
		}
		filled += s->sightings;
		slices[s->number] = slice;
	}
	for (struct block_label_set *set = sets; set < sets + n; set++)
		set->slice = slices[set->slice];
}

void block_add_label_set(struct block_draft *d, const struct block_label_set *set)
{
	columns_put(&d->head, LABEL_SET_ID, (uint64_t)set->id);
	columns_put(&d->head, SERVICE_SET_ID, (uint64_t)set->service);
	columns_put(&d->head, LABEL_SET_SLICE, set->slice);
	d->n_slices = MAX(d->n_slices, set->slice + 1);
}

void block_add_group(struct block_draft *d, const struct block_group *g)
{
	g_assert(d->groups < BATCH_MAX_GROUPS);
	d->quantities[d->groups++] = (uint8_t)g->quantities;
	columns_put(&d->head, GROUP_COUNTER_SET, (uint64_t)g->counter_set);
	columns_put(&d->head, GROUP_QUANTITIES, g->quantities);
	columns_put_reals(&d->head, GROUP_REALS, &g->context.turn_share, 1);
	columns_put_reals(&d->head, GROUP_REALS, g->context.probe, g->quantities);
	columns_put_reals(&d->head, GROUP_REALS, g->context.probe_error, g->quantities);
	columns_put_reals(&d->head, GROUP_REALS, g->weights, g->quantities);
}

void block_add_function(struct block_draft *d, int64_t id)
{
	columns_put(&d->stacks, FUNCTION_ID, (uint64_t)id);
}

void block_add_node(struct block_draft *d, const struct batch_node *node)
{
	columns_put(&d->stacks, NODE_CALLER_DISTANCE,
		    node->caller == BATCH_NO_CALLER ? 0 : d->nodes - node->caller);
	columns_put(&d->stacks, NODE_FUNCTION, node->function);
	columns_put(&d->stacks, NODE_OFFSET, node->offset);
	d->nodes++;
}

/* Gives the columns of its slice. */
static struct column_draft *put_sighting(struct block_draft *d, int first,
					 const struct sighting *at)
{
	const uint64_t *slice_of = d->head.integers[LABEL_SET_SLICE].data;
	struct slice_draft *slice = &d->slices[slice_of[at->label_set]];
	struct column_draft *to = &slice->columns;
	int64_t *last_us = first == SAMPLES ? &slice->sample_us : &slice->event_us;

	columns_put(to, first + TIME_STEP_US, (uint64_t)(at->time_us - *last_us));
	columns_put(to, first + LABEL_SET, at->label_set);
	columns_put(to, first + FUNCTION, (uint64_t)at->function);
	columns_put(to, first + GROUP, at->group);
	columns_put(to, first + NODE, at->node);
	*last_us = at->time_us;
	return to;
}

void block_add_sample(struct block_draft *d, const struct block_sample *s)
{
	struct column_draft *to = put_sighting(d, SAMPLES, &s->at);
	uint32_t share;

	memcpy(&share, &s->thread_share, sizeof(share));
	columns_put(to, FLAGS,
		    (uint64_t)s->verdict << VERDICT | (uint64_t)s->unwatched << UNWATCHED |
			    (uint64_t)s->cut << CUT | (uint64_t)s->in_kernel << IN_KERNEL);
	columns_put(to, THREAD_SHARE, share);
	columns_put(to, PERIOD_US, (uint64_t)s->period_us);
	columns_put(to, KEPT_US, (uint64_t)s->kept_us);
	columns_put(to, VALID_US, (uint64_t)s->valid_us);
	for (size_t q = 0; verdict_is_valid(s->verdict) && q < d->quantities[s->at.group]; q++)
		columns_put(to, RAW, s->raw[q]);
}

void block_add_event(struct block_draft *d, const struct block_event *e)
{
	struct column_draft *to = put_sighting(d, EVENTS, &e->at);

	columns_put(to, EVENT_COUNTER, e->counter);
	columns_put_reals(to, EVENT_WEIGHT, &e->weight, 1);
}

void block_add_total(struct block_draft *d, const struct block_total *t)
{
	columns_put(&d->head, TOTAL_TIME_US, (uint64_t)t->time_us);
	columns_put(&d->head, TOTAL_LABEL_SET, t->label_set);
	columns_put(&d->head, TOTAL_COUNTER_SET, (uint64_t)t->counter_set);
	columns_put(&d->head, TOTAL_CPU_NS, t->cpu_ns);
	columns_put(&d->head, TOTAL_UNKNOWN_NS, t->cpu_ns - t->known_ns);
	columns_put(&d->head, TOTAL_AMOUNT, t->amount);
}

void block_pack(struct block_draft *d, GBytes **samples, GBytes **stacks)
{
	GByteArray *all = g_bytes_unref_to_array(columns_pack(&d->head));

	for (uint32_t i = 0; i < d->n_slices; i++) {
		g_autoptr(GBytes) slice = columns_pack(&d->slices[i].columns);

		g_byte_array_append(all, g_bytes_get_data(slice, NULL),
				    (guint)g_bytes_get_size(slice));
	}
	*samples = g_byte_array_free_to_bytes(all);
	*stacks = columns_pack(&d->stacks);
}

static void get_reals(const Columns *c, size_t *next, double *out, size_t n)
{
	for (size_t i = 0; i < n; i++)
		out[i] = columns_get_real(c, GROUP_REALS, (*next)++);
}

bool block_open(struct block *b, const void *samples, size_t samples_len, const void *stacks,
		size_t stacks_len)
{
	size_t next = 0;

	*b = (struct block){ columns_unpack(samples, columns_measure(samples, samples_len)),
			     stacks ? columns_unpack(stacks, stacks_len) : NULL,
			     .groups = ARRAY_OF(struct block_group) };
	if (!b->head || (stacks && !b->stacks))
		return false;
	for (size_t i = 0; i < columns_length(b->head, GROUP_COUNTER_SET); i++) {
		struct block_group g = {
			(int64_t)columns_get(b->head, GROUP_COUNTER_SET, i),
			columns_get(b->head, GROUP_QUANTITIES, i),
		};

		if (g.quantities < 1 || g.quantities > MOMENTS_MAX_QUANTITIES)
			return false;
		get_reals(b->head, &next, &g.context.turn_share, 1);
		get_reals(b->head, &next, g.context.probe, g.quantities);
		get_reals(b->head, &next, g.context.probe_error, g.quantities);
		get_reals(b->head, &next, g.weights, g.quantities);
		g_array_append_val(b->groups, g);
	}
	return true;
}

bool block_read_slices(struct block *b, const void *samples, size_t len, uint32_t wanted)
{
	size_t at = columns_measure(samples, len);

	for (size_t i = 0; wanted >> i; i++) {
		const char *slice = (const char *)samples + at;
		size_t size = columns_measure(slice, len - at);

		if (wanted >> i & 1 && !(b->slices[i] = columns_unpack(slice, size)))
			return false;
		at += size;
	}
	return true;
}

void block_clear(struct block *b)
{
	for (size_t i = 0; i < BLOCK_MAX_SLICES; i++)
		columns_free(b->slices[i]);
	columns_free(b->head);
	columns_free(b->stacks);
	if (b->groups)
		g_array_unref(b->groups);
}

static bool get_sighting(const struct block *b, int first, struct block_cursor *c,
			 struct sighting *at)
{
	while (!b->slices[c->slice] ||
	       c->row >= columns_length(b->slices[c->slice], first + GROUP)) {
		if (c->slice + 1 == BLOCK_MAX_SLICES)
			return false;
		*c = (struct block_cursor){ c->slice + 1 };
	}

	const Columns *all = b->slices[c->slice];

	c->time_us += (int64_t)columns_get(all, first + TIME_STEP_US, c->row);
	*at = (struct sighting){ c->time_us, (uint32_t)columns_get(all, first + LABEL_SET, c->row),
				 (int64_t)columns_get(all, first + FUNCTION, c->row),
				 (uint32_t)columns_get(all, first + GROUP, c->row),
				 (uint32_t)columns_get(all, first + NODE, c->row) };
	return at->group < b->groups->len && at->label_set < block_label_sets(b);
}

bool block_next_sample(const struct block *b, struct block_cursor *c, struct block_sample *s)
{
	if (!get_sighting(b, SAMPLES, c, &s->at))
		return false;

	const Columns *all = b->slices[c->slice];
	size_t quantities = ARRAY_AT(b->groups, struct block_group, s->at.group)->quantities;
	uint64_t flags = columns_get(all, FLAGS, c->row);
	uint32_t share = (uint32_t)columns_get(all, THREAD_SHARE, c->row);

	memcpy(&s->thread_share, &share, sizeof(share));
	s->verdict = MIN(flags >> VERDICT, VERDICT_OTHER);
	s->in_kernel = flags >> IN_KERNEL & 1;
	s->cut = flags >> CUT & 1;
	s->unwatched = flags >> UNWATCHED & 1;
	s->period_us = (int64_t)columns_get(all, PERIOD_US, c->row);
	s->kept_us = (int64_t)columns_get(all, KEPT_US, c->row);
	s->valid_us = (int64_t)columns_get(all, VALID_US, c->row);
	for (size_t q = 0; verdict_is_valid(s->verdict) && q < quantities; q++)
		s->raw[q] = columns_get(all, RAW, c->raw++);
	c->row++;
	return true;
}

bool block_next_event(const struct block *b, struct block_cursor *c, struct block_event *e)
{
	if (!get_sighting(b, EVENTS, c, &e->at))
		return false;
	e->counter = (uint32_t)columns_get(b->slices[c->slice], EVENT_COUNTER, c->row);
	e->weight = columns_get_real(b->slices[c->slice], EVENT_WEIGHT, c->row++);
	return true;
}

bool block_total(const struct block *b, size_t row, struct block_total *t)
{
	uint64_t cpu_ns = columns_get(b->head, TOTAL_CPU_NS, row);

	*t = (struct block_total){ (int64_t)columns_get(b->head, TOTAL_TIME_US, row),
				   (uint32_t)columns_get(b->head, TOTAL_LABEL_SET, row),
				   (int64_t)columns_get(b->head, TOTAL_COUNTER_SET, row),
				   cpu_ns,
				   cpu_ns - columns_get(b->head, TOTAL_UNKNOWN_NS, row),
				   columns_get(b->head, TOTAL_AMOUNT, row) };
	return row < columns_length(b->head, TOTAL_AMOUNT) && t->label_set < block_label_sets(b);
}

size_t block_label_sets(const struct block *b)
{
	return columns_length(b->head, LABEL_SET_ID);
}

int64_t block_label_set(const struct block *b, uint32_t number, bool of_tasks)
{
	return (int64_t)columns_get(b->head, of_tasks ? LABEL_SET_ID : SERVICE_SET_ID, number);
}

uint32_t block_slice_of(const struct block *b, uint32_t label_set)
{
	return (uint32_t)MIN(columns_get(b->head, LABEL_SET_SLICE, label_set),
			     BLOCK_MAX_SLICES - 1);
}

size_t block_nodes(const struct block *b)
{
	return columns_length(b->stacks, NODE_FUNCTION);
}

uint32_t block_caller(const struct block *b, uint32_t node)
{
	uint64_t distance = columns_get(b->stacks, NODE_CALLER_DISTANCE, node);

	return distance && distance <= node ? node - (uint32_t)distance : BATCH_NO_CALLER;
}

int64_t block_function(const struct block *b, uint32_t node)
{
	return (int64_t)columns_get(b->stacks, FUNCTION_ID,
				    columns_get(b->stacks, NODE_FUNCTION, node));
}
