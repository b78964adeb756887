#include "agent/sampler/jitter.h"

#include <math.h>

#include "base/clock.h"

/* Never the rate itself, or nearly: samples would then stay in step with whatever shares it. */
#define LEAST 0.01
#define MOST 0.08

int64_t jitter_next_period(struct jitter *j, double rate, double random)
{
	double side = 2 * random - 1;
	double fresh = copysign(LEAST, side) + (MOST - LEAST) * side;
	double deviation = j->owed != 0 ? -j->owed : fresh;

	j->owed = j->owed != 0 ? 0 : fresh;
	return llround(1e6 / (rate * (1 + deviation))) * US;
}
