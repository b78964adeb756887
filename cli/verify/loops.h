/* The loops themselves. They are exported, so that a stripped program still has their names. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define LOOPS 5
#define LOOP_MAX_FAULTS 8192
#define LOOP_NEXT_RANDOM(x) ((x)*UINT64_C(6364136223846793005) + 1)

struct loop_data {
	void **chain, **link; /* a random cycle through more memory than most caches hold */
	char *pages;
	size_t page_bytes;
	long touched; /* of the pages; keep it within LOOP_MAX_FAULTS */
	uint64_t random;
};

int loop_data_init(struct loop_data *d, struct error *err);
/* Makes the pages fault again. It is no part of any loop. */
void loop_data_reset(struct loop_data *d);
void loop_data_clear(struct loop_data *d);

void verify_loop_divides(struct loop_data *d, long turns);
void verify_loop_branches(struct loop_data *d, long turns);
void verify_loop_chase(struct loop_data *d, long turns);
void verify_loop_nops(struct loop_data *d, long turns);
void verify_loop_faults(struct loop_data *d, long turns);

extern void (*const loops[LOOPS])(struct loop_data *d, long turns); /* in that order */
