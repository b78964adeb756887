/* Turns a sample's addresses into frames, from its files, its runtime's map, and the kernel. */
#pragma once

#include "agent/names/jit.h"
#include "batch/batch.h"

/* With [cut], and a function that returned during the skid. */
#define STACK_MAX_FRAMES (SAMPLE_MAX_FRAMES + UNWIND_MAX_FRAMES + 2)

/* Its strings last until the walker is next called. */
struct stack {
	struct frame frames[STACK_MAX_FRAMES]; /* the innermost first; at least one */
	size_t depth;
	const struct frame *function; /* the innermost of user space, or else the leaf */
	struct frame opened_in;       /* where a valid window opened; without a module if unknown */
};

struct kernel;
struct walker;

/* Borrows both. */
struct walker *walker_new(struct processes *table, struct kernel *kernel);
/* p may be NULL. */
void walker_name(struct walker *w, struct process *p, const struct sample_record *r,
		 struct stack *out);
/* Call after each turn of samples. */
void walker_tidy(struct walker *w, int64_t now_ns, late_name_fn *fn, void *ctx);
/* For what it remembers of files and perf maps. Call before the first sample. */
void walker_limit(struct walker *w, size_t bytes);
size_t walker_bytes(const struct walker *w);
/* Adds what it could not do since the last call to b's losses. */
void walker_charge(struct walker *w, struct batch *b);
void walker_free(struct walker *w); /* accepts NULL */
