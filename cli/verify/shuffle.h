/* Calls of a few microseconds in random order, timed by a clock that needs no system call. */
#pragma once

#include "cli/verify/loops.h"

/* So that a round fits in half of the pages that can fault. */
#define SHUFFLE_MAX_FAULTS (LOOP_MAX_FAULTS / 2)

struct shuffle {
	struct loop_data *data;
	double turn_ns[LOOPS];
	int64_t clock_cost_ns;
	uint64_t random;
};

struct timing {
	int64_t calls, turns;
	int64_t ns, unstalled_ns;
};

void shuffle_init(struct shuffle *s, struct loop_data *data, const double turn_ns[LOOPS]);
/* Adds to each loop's timing. A round is much shorter than a scheduler's time slice. */
void shuffle_round(struct shuffle *s, struct timing timings[LOOPS]);
