/* What a batch saw, in the form that every engine keeps. No system calls. */
#pragma once

#include "collector/store/block.h"
#include "collector/store/store.h"

/* Functions, label sets and nodes are numbered as in the batch. */
struct observations {
	/* An array, which the counter_set of groups and totals indexes; see struct cell. */
	json_t *counter_sets;
	struct vector groups, samples, events, totals; /* of struct block_group, and so on */
};

void observations_init(struct observations *o);
void observations_of(const struct arrival *a, struct observations *out);
void observations_clear(struct observations *o);
#define AUTO_OBSERVATIONS __attribute__((cleanup(observations_clear)))

/* The names of the features that the agent has shed, as a new JSON text. */
char *batch_shed_text(const struct batch *b);
double batch_overhead_ns(const struct batch *b);
