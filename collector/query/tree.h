/* Stacks merged from their roots, by the names of their frames. */
#pragma once

#include "collector/query/namer.h"

#define TREE_MAX_FRAMES 8000000

/* One name in one module, in however many builds. */
struct tree_function {
	json_t *name;
	char *module;
	bool kernel, focused;
};

/* A caller comes before its callees. The first frame is the root, which has no function. */
struct tree_frame {
	uint32_t caller, function;
	uint64_t samples;
	double cpu_ns;
};

typedef struct tree {
	GArray *functions, *frames;
	struct tree_keys *keys;
} Tree;

/* With a focus, it takes only the stacks that pass through that function. Borrows both. */
struct tree *tree_new(const struct index_source *indexes, const char *focus);
/* Gives the cell's innermost frame, or -1 if it is out of focus or the tree is full. */
int64_t tree_add(struct tree *t, const struct cell *cell);
/* Once all are in: gives each frame its callees' time too. */
void tree_sum(struct tree *t);
/*
 * The time that a frame must pass to be among the `most` widest of those that have `samples`. Ties
 * go together, so that a frame's callers are always in with it.
 */
double tree_cutoff_ns(const struct tree *t, size_t most, uint64_t samples);
/* A new array of uint32_t: the root and the frames past the cutoff, depth first and by name. */
GArray *tree_walk(const struct tree *t, double cutoff_ns);
void tree_free(struct tree *t);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tree, tree_free)

static inline struct tree_frame *tree_frame(const struct tree *t, size_t number)
{
	return &g_array_index(t->frames, struct tree_frame, number);
}

static inline struct tree_function *tree_function(const struct tree *t, size_t number)
{
	return &g_array_index(t->functions, struct tree_function, number);
}
