/* Adds samples up under keys, and packs the sums into roll-ups. No system calls. */
#pragma once

#include "base/intern.h"
#include "collector/store/block.h"
#include "collector/store/store.h"

/* A field is 0 where the grouping ignores it. */
struct cell_key {
	int64_t time_ns, function, leaf, counter_set;
	uint32_t labels, stack;
};

struct cell_sums {
	struct cell_key key;
	struct tally tally;
	size_t quantities;
	bool exact;
	struct moments *moments; /* or NULL */
	struct total totals[];
};

struct cells {
	const struct grouping *by;
	struct intern *keys;
	GPtrArray *all; /* struct cell_sums, in the order of first sight */
};

void cells_init(struct cells *c, const struct grouping *by);
void cells_clear(struct cells *c);
/* Adds an empty one if the key is new. */
struct cell_sums *cells_find(struct cells *c, const struct cell_key *key, size_t quantities);
struct moments *cell_moments(struct cell_sums *sums); /* likewise */
/* rate is the batch's. */
void cells_add_sample(struct cells *c, const struct cell_key *key, const struct block_group *group,
		      const struct block_sample *s, double rate);
void cells_add_event(struct cells *c, const struct cell_key *key, const struct block_group *group,
		     const struct block_event *e);
void cells_add_total(struct cells *c, const struct cell_key *key, const struct block_total *t);
/*
 * Where hosts differ, answers list their metrics and reasons as they meet them. This orders cells
 * by their counter sets' content, so that neither the engine nor chance has a say. Add none after.
 */
void cells_order(struct cells *c, json_t *(*counters_of)(void *ctx, int64_t id), void *ctx);

/* A roll-up has the sums of one period and label set, by function and counter set. */
GBytes *cells_pack(struct cell_sums *const *sums, size_t n);
/* Adds one under key's time and labels. Returns false if the bytes are damaged. */
bool cells_add_packed(struct cells *c, struct cell_key key, const void *data, size_t len);
