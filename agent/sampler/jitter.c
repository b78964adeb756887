#include "agent/sampler/jitter.h"

#include <math.h>

#include "base/clock.h"

/* Never the rate itself, or nearly: samples would then stay in step with whatever shares it. */
#define LEAST 0.01
/*
 * Our own interrupts delay a workload, and can pull its cycle into step with a period that is
 * near a multiple of it. In a narrow range, such periods could be a large part of all draws.
 */
#define MOST 0.25
/* Any period is in step with some workload, and all the samples of that draw then err together. */
#define MOST_SAMPLES_PER_DRAW 64
/* Each draw wakes the agent and interrupts every CPU, and samples wait as long for their names. */
#define LONGEST_WAIT_NS (2.5 * SECOND)

int64_t jitter_next_period(struct jitter *j, double rate, double random)
{
	double side = 2 * random - 1;
	double fresh = copysign(LEAST, side) + (MOST - LEAST) * side;
	double deviation = j->owed != 0 ? -j->owed : fresh;

	j->owed = j->owed != 0 ? 0 : fresh;
	return llround(1e6 / (rate * (1 + deviation))) * US;
}

int64_t jitter_wait_ns(double rate, double random)
{
	double usual_ns = fmin(LONGEST_WAIT_NS, MOST_SAMPLES_PER_DRAW * (double)SECOND / rate);

	return (int64_t)(usual_ns * (0.8 + 0.4 * random));
}
