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
};

static inline void tally_merge(struct tally *into, const struct tally *from)
{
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
