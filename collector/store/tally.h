/* What a set of samples adds up to, apart from its counters. */
#pragma once

#include "batch/batch.h"

struct tally {
	uint64_t samples, cut_stacks;
	uint64_t verdicts[VERDICT_COUNT];
	double cpu_ns, kernel_ns;
	/* The sum of attribution.thread_share over the samples that have one, and their number. */
	double thread_share;
	uint64_t thread_shares;
	double lowest_rate, highest_rate; /* in effect in their batches */
};

/* Comes before the samples are counted. */
static inline void tally_add_rates(struct tally *t, double lowest, double highest)
{
	t->lowest_rate = t->samples ? MIN(t->lowest_rate, lowest) : lowest;
	t->highest_rate = MAX(t->highest_rate, highest);
}

static inline void tally_merge(struct tally *into, const struct tally *from)
{
	if (from->samples)
		tally_add_rates(into, from->lowest_rate, from->highest_rate);
	into->samples += from->samples;
	into->cut_stacks += from->cut_stacks;
	for (int v = 0; v < VERDICT_COUNT; v++)
		into->verdicts[v] += from->verdicts[v];
	into->cpu_ns += from->cpu_ns;
	into->kernel_ns += from->kernel_ns;
	into->thread_share += from->thread_share;
	into->thread_shares += from->thread_shares;
}

static inline uint64_t tally_valid(const struct tally *t)
{
	return t->verdicts[VERDICT_KEPT] + t->verdicts[VERDICT_CROSSED] +
	       t->verdicts[VERDICT_CROSSED_MODULE];
}
