/* Walks a sample's user stack, choosing for each frame between its file's rules and frame pointers.
 */
#pragma once

#include <stdbool.h>

#include "bpf/shared.h"
#include "symbols/step.h"

#define UNWIND_MAX_FRAMES 512

struct spot {
	const struct step *step;
	uint64_t function; /* the address of its start; 0 if its bounds are not known */
};

/*
 * Says what is at address, which is frame number depth unless a later call gives that another.
 * Returns false if the process has no code there.
 */
typedef bool spot_fn(void *ctx, size_t depth, uint64_t address, struct spot *out);

/*
 * Returns how many frames it found. *whole says whether the last is known to have no caller.
 * Only addresses of code get out, so no data from the stack can.
 */
size_t unwind(const struct machine *machine, const struct sample_record *sample, spot_fn *fn,
	      void *ctx, bool *whole);
