/*
 * A batch's observations as a store keeps them: raw counts, so that any formula can be applied
 * later, and the store's ids in place of names. Stacks are packed apart, as few queries need them.
 * So is each slice of the samples, since most queries are about one service.
 */
#pragma once

#include "batch/batch.h"
#include "collector/store/columns.h"
#include "metrics/moments.h"

#define BLOCK_MAX_SLICES 16

struct block_label_set {
	int64_t id, service; /* the second is of the same set without the labels of tasks */
	size_t sightings;
	uint32_t slice;
};

/* Gives each its slice. A service is in one, which small ones share. */
void block_plan_slices(struct block_label_set *sets, size_t n);

struct block_group {
	int64_t counter_set;
	size_t quantities;
	struct window_context context;
	double weights[MOMENTS_MAX_QUANTITIES]; /* of its event samples, usually */
};

/* What samples and event samples both have. */
struct sighting {
	int64_t time_us;
	uint32_t label_set; /* in the block */
	int64_t function;
	uint32_t group, node;
};

/* The fields are those of struct batch_sample and struct attribution. */
struct block_sample {
	struct sighting at;
	enum verdict verdict;
	bool in_kernel, cut, unwatched;
	float thread_share;
	int64_t period_us, kept_us, valid_us;
	uint64_t raw[MOMENTS_MAX_QUANTITIES]; /* of a valid window: its length, then its counts */
};

struct block_event {
	struct sighting at;
	uint32_t counter;
	double weight;
};

/* One exact total of the whole batch. */
struct block_total {
	int64_t time_us;
	uint32_t label_set;
	int64_t counter_set;
	uint64_t cpu_ns, known_ns, amount;
};

/* Starts as all zeros. Label sets, groups, functions and nodes are numbered as they are added. */
struct block_draft {
	struct column_draft head, stacks;
	struct slice_draft {
		struct column_draft columns;
		int64_t sample_us, event_us;
	} slices[BLOCK_MAX_SLICES];
	uint8_t quantities[BATCH_MAX_GROUPS];
	uint32_t n_slices, groups, nodes;
};

void block_add_label_set(struct block_draft *d, const struct block_label_set *set);
void block_add_group(struct block_draft *d, const struct block_group *g);
void block_add_function(struct block_draft *d, int64_t id);
void block_add_node(struct block_draft *d, const struct batch_node *node);
void block_add_sample(struct block_draft *d, const struct block_sample *s);
void block_add_event(struct block_draft *d, const struct block_event *e);
void block_add_total(struct block_draft *d, const struct block_total *t);
/* Leaves the draft empty. */
void block_pack(struct block_draft *d, GBytes **samples, GBytes **stacks);

struct block {
	Columns *head, *stacks;
	Columns *slices[BLOCK_MAX_SLICES]; /* NULL unless it has been read */
	GArray *groups;                    /* struct block_group */
};

/* Starts as all zeros. */
struct block_cursor {
	size_t slice, row, raw;
	int64_t time_us;
};

/* stacks may be NULL. Returns false if the bytes are damaged; clear the block either way. */
bool block_open(struct block *b, const void *samples, size_t samples_len, const void *stacks,
		size_t stacks_len);
/* From the same bytes: the slices that have a bit in `wanted`. Only their sightings are given. */
bool block_read_slices(struct block *b, const void *samples, size_t len, uint32_t wanted);
void block_clear(struct block *b);
#define AUTO_BLOCK __attribute__((cleanup(block_clear)))

/* The group and the label set of what these give are the block's. */
bool block_next_sample(const struct block *b, struct block_cursor *c, struct block_sample *out);
bool block_next_event(const struct block *b, struct block_cursor *c, struct block_event *out);
/* They need no slice. Returns false past the last. */
bool block_total(const struct block *b, size_t row, struct block_total *out);
size_t block_label_sets(const struct block *b);
int64_t block_label_set(const struct block *b, uint32_t number, bool of_tasks);
uint32_t block_slice_of(const struct block *b, uint32_t label_set);
size_t block_nodes(const struct block *b);
/* An earlier node, or BATCH_NO_CALLER. */
uint32_t block_caller(const struct block *b, uint32_t node);
int64_t block_function(const struct block *b, uint32_t node);
