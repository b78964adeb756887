#include "collector/store/block.h"

#include <string.h>

_Static_assert(BATCH_MAX_COUNTERS < MOMENTS_MAX_QUANTITIES, "time and a group's counters fit");

/* These numbers are part of the store's format. A sighting takes four columns in a row. */
enum {
	TIME_STEP_US,
	LABEL_SET,
	FUNCTION,
	GROUP,
	SIGHTING_COLUMNS,
};

enum sample_column {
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
	GROUP_COUNTER_SET,
	GROUP_QUANTITIES,
	GROUP_REALS, /* each one's share, then its probes, their errors and its weights */
};

enum stack_column {
	FUNCTION_ID,
	NODE_CALLER_DISTANCE,
	NODE_FUNCTION,
	NODE_OFFSET,
	SAMPLE_NODE,
	EVENT_NODE,
};

enum flag_bit {
	IN_KERNEL,
	CUT,
	UNWATCHED,
	VERDICT, /* and the bits above it */
};

void block_add_group(struct block_draft *d, const struct block_group *g)
{
	g_assert(d->groups < BATCH_MAX_GROUPS);
	d->quantities[d->groups++] = (uint8_t)g->quantities;
	columns_put(&d->samples, GROUP_COUNTER_SET, (uint64_t)g->counter_set);
	columns_put(&d->samples, GROUP_QUANTITIES, g->quantities);
	columns_put_reals(&d->samples, GROUP_REALS, &g->context.turn_share, 1);
	columns_put_reals(&d->samples, GROUP_REALS, g->context.probe, g->quantities);
	columns_put_reals(&d->samples, GROUP_REALS, g->context.probe_error, g->quantities);
	columns_put_reals(&d->samples, GROUP_REALS, g->weights, g->quantities);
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

static void put_sighting(struct block_draft *d, int first, const struct sighting *at,
			 int64_t *last_us)
{
	columns_put(&d->samples, first + TIME_STEP_US, (uint64_t)(at->time_us - *last_us));
	columns_put(&d->samples, first + LABEL_SET, (uint64_t)at->label_set);
	columns_put(&d->samples, first + FUNCTION, (uint64_t)at->function);
	columns_put(&d->samples, first + GROUP, at->group);
	columns_put(&d->stacks, first == SAMPLES ? SAMPLE_NODE : EVENT_NODE, at->node);
	*last_us = at->time_us;
}

void block_add_sample(struct block_draft *d, const struct block_sample *s)
{
	uint32_t share;

	memcpy(&share, &s->thread_share, sizeof(share));
	put_sighting(d, SAMPLES, &s->at, &d->sample_us);
	columns_put(&d->samples, FLAGS,
		    (uint64_t)s->verdict << VERDICT | (uint64_t)s->unwatched << UNWATCHED |
			    (uint64_t)s->cut << CUT | (uint64_t)s->in_kernel << IN_KERNEL);
	columns_put(&d->samples, THREAD_SHARE, share);
	columns_put(&d->samples, PERIOD_US, (uint64_t)s->period_us);
	columns_put(&d->samples, KEPT_US, (uint64_t)s->kept_us);
	columns_put(&d->samples, VALID_US, (uint64_t)s->valid_us);
	for (size_t q = 0; verdict_is_valid(s->verdict) && q < d->quantities[s->at.group]; q++)
		columns_put(&d->samples, RAW, s->raw[q]);
}

void block_add_event(struct block_draft *d, const struct block_event *e)
{
	put_sighting(d, EVENTS, &e->at, &d->event_us);
	columns_put(&d->samples, EVENT_COUNTER, e->counter);
	columns_put_reals(&d->samples, EVENT_WEIGHT, &e->weight, 1);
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

	*b = (struct block){ columns_unpack(samples, samples_len),
			     stacks ? columns_unpack(stacks, stacks_len) : NULL,
			     ARRAY_OF(struct block_group) };
	if (!b->samples || (stacks && !b->stacks))
		return false;
	for (size_t i = 0; i < columns_length(b->samples, GROUP_COUNTER_SET); i++) {
		struct block_group g = {
			(int64_t)columns_get(b->samples, GROUP_COUNTER_SET, i),
			columns_get(b->samples, GROUP_QUANTITIES, i),
		};

		if (g.quantities < 1 || g.quantities > MOMENTS_MAX_QUANTITIES)
			return false;
		get_reals(b->samples, &next, &g.context.turn_share, 1);
		get_reals(b->samples, &next, g.context.probe, g.quantities);
		get_reals(b->samples, &next, g.context.probe_error, g.quantities);
		get_reals(b->samples, &next, g.weights, g.quantities);
		g_array_append_val(b->groups, g);
	}
	return true;
}

void block_clear(struct block *b)
{
	columns_free(b->samples);
	columns_free(b->stacks);
	if (b->groups)
		g_array_unref(b->groups);
}

static bool get_sighting(const struct block *b, int first, struct block_cursor *c,
			 struct sighting *at)
{
	const Columns *all = b->samples;

	if (c->row >= columns_length(all, first + GROUP))
		return false;
	c->time_us += (int64_t)columns_get(all, first + TIME_STEP_US, c->row);
	*at = (struct sighting){ c->time_us, (int64_t)columns_get(all, first + LABEL_SET, c->row),
				 (int64_t)columns_get(all, first + FUNCTION, c->row),
				 (uint32_t)columns_get(all, first + GROUP, c->row) };
	if (b->stacks)
		at->node = (uint32_t)columns_get(
			b->stacks, first == SAMPLES ? SAMPLE_NODE : EVENT_NODE, c->row);
	return at->group < b->groups->len;
}

bool block_next_sample(const struct block *b, struct block_cursor *c, struct block_sample *s)
{
	const Columns *all = b->samples;

	if (!get_sighting(b, SAMPLES, c, &s->at))
		return false;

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
	e->counter = (uint32_t)columns_get(b->samples, EVENT_COUNTER, c->row);
	e->weight = columns_get_real(b->samples, EVENT_WEIGHT, c->row++);
	return true;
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
