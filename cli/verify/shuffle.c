#include "cli/verify/shuffle.h"

#include <math.h>

#include "base/clock.h"

#define ROUND_CALLS 64
#define SHORTEST_NS (5 * US)
#define LONGEST_NS (10 * US)
/* No interrupt takes this long, but a hypervisor may. */
#define STALL_NS (500 * US)

void shuffle_init(struct shuffle *s, struct loop_data *data, const double turn_ns[LOOPS])
{
	*s = (struct shuffle){ data, .clock_cost_ns = INT64_MAX, .random = 1 };
	for (int k = 0; k < LOOPS; k++)
		s->turn_ns[k] = turn_ns[k];
	for (int i = 0; i < 100; i++) {
		int64_t start_ns = monotonic_ns(), ns = monotonic_ns() - start_ns;

		s->clock_cost_ns = MIN(s->clock_cost_ns, ns);
	}
}

static int64_t draw(struct shuffle *s, int64_t below)
{
	s->random = LOOP_NEXT_RANDOM(s->random);
	return (int64_t)((s->random >> 32) * (uint64_t)below >> 32);
}

/* Reading the clock also waits for a call's last instructions, so that calls do not overlap. */
void shuffle_round(struct shuffle *s, struct timing timings[LOOPS])
{
	for (int i = 0; i < ROUND_CALLS; i++) {
		int64_t k = draw(s, LOOPS);
		int64_t wanted_ns = SHORTEST_NS + draw(s, LONGEST_NS - SHORTEST_NS);
		long turns = lround(fmax((double)wanted_ns / s->turn_ns[k], 1));

		if (loops[k] == verify_loop_faults)
			turns = MIN(turns, SHUFFLE_MAX_FAULTS / ROUND_CALLS);

		int64_t start_ns = monotonic_ns();
		loops[k](s->data, turns);

		int64_t ns = monotonic_ns() - start_ns - s->clock_cost_ns;
		timings[k].calls++;
		timings[k].turns += turns;
		timings[k].ns += ns;
		timings[k].unstalled_ns += ns < STALL_NS ? ns : wanted_ns;
	}
}
