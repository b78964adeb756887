/* Periods that keep changing, so that no periodic workload can hide between samples. */
#pragma once

#include <stdint.h>

struct jitter {
	double owed; /* the deviation that the next period must undo, or 0 */
};

/* In whole microseconds. random is uniform in [0, 1). Each two draws average to the rate. */
int64_t jitter_next_period(struct jitter *j, double rate, double random);
/* How long to wait before drawing again. It is irregular, so that nothing is in step with it. */
int64_t jitter_wait_ns(double rate, double random);
