/* A few sums of one batch or of many. It owns nothing, so it is copied and dropped like a number.
 */
#pragma once

#include "batch/batch.h"

/* Of each list; far more than the agent has names for. Any further entry is left out. */
#define SUMMARY_MAX_ENTRIES 32

/* Its names are interned, so they last and compare as pointers. */
struct summary_entry {
	const char *name, *detail; /* the second may be "" */
	uint64_t count, time_ns;
};

struct summary_list {
	size_t len;
	struct summary_entry entries[SUMMARY_MAX_ENTRIES];
};

struct summary {
	uint64_t batches, samples, events;
	double capacity_seconds;
	struct summary_list overhead; /* by kind and stage */
	struct summary_list losses;   /* by reason */
	struct summary_list steps;    /* by action and subject */

	/* As of the last batch. */
	double rate, effective_rate, budget_cores;
	struct summary_list shed;
	struct batch_memory memory;
};

/* Only for the agent's own batches: their names are kept for good. */
struct summary summary_of(const struct batch *b);
void summary_add(struct summary *total, const struct summary *later);
