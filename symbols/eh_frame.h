/* Compilers write one frame description (FDE) for each function, and stripping leaves them. */
#pragma once

#include "symbols/index.h"
#include "symbols/layout.h"
#include "symbols/step.h"

struct eh_frame {
	struct section frames;
	struct section header; /* the linker's sorted table of them; empty if there is none */
	uint64_t entries;
	uint64_t *landmarks,
		stride;     /* the address of every stride-th of those; 0 until it is read */
	struct index index; /* ours, in its place */
	size_t word;
};

/* Offsets are in the section of frames. */
struct fde {
	uint64_t start, size;
	uint64_t code_unit;
	int64_t data_unit;
	uint64_t link;
	bool is_signal;
	struct {
		uint64_t at, end;
	} programs[2]; /* what it has in common with others, and then its own */
};

void eh_frame_read(struct reader *r, const struct layout *l, struct eh_frame *out);
bool eh_frame_find(struct reader *r, const struct eh_frame *e, uint64_t address, struct fde *out);
/* Runs the description up to address. STEP_UNKNOWN if it makes no sense. */
struct step eh_frame_step(struct reader *r, const struct eh_frame *e, const struct fde *fde,
			  const struct machine *machine, uint64_t address);
void eh_frame_clear(struct eh_frame *e);
