/*
 * Sums over samples that each stand for some events, or for some time. Like moments, they add up
 * across batches and hosts, and have their quantities: time first, then each counter.
 */
#pragma once

#include <math.h>
#include <stdint.h>

struct total {
	uint64_t samples;
	double sum, squares; /* of their weights */
	/* The most that one has weighed, or would have: the measure of what may have been missed.
	 */
	double heaviest;
};

static inline void total_add(struct total *t, double weight)
{
	t->samples++;
	t->sum += weight;
	t->squares += weight * weight;
	t->heaviest = fmax(t->heaviest, weight);
}

/* As if each of from's weights were times scale. */
static inline void total_merge(struct total *into, const struct total *from, double scale)
{
	into->samples += from->samples;
	into->sum += scale * from->sum;
	into->squares += scale * scale * from->squares;
	into->heaviest = fmax(into->heaviest, scale * from->heaviest);
}
