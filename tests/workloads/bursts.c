/*
 * bursts [SECONDS [BURST_MS [SILENCE_MS [ASLEEP]]]]: page faults as fast as they go, then a silence
 * with one a millisecond, or with none if it is spent asleep. Prints how many each function made.
 */
#include "tests/workloads/workload.h"

FUNCTION long burst(struct arena *a, uint64_t until)
{
	long faults = 0;

	for (; ticks() < until; faults++) {
		fault(a);
		if (a->used == ARENA_PAGES)
			arena_reset(a);
	}
	return faults;
}

FUNCTION long trickle(struct arena *a, uint64_t until, long gap_turns)
{
	long faults = 0;

	for (; ticks() < until; faults++) {
		burn(gap_turns);
		fault(a);
		if (a->used == ARENA_PAGES)
			arena_reset(a);
	}
	return faults;
}

int main(int argc, char **argv)
{
	struct arena arena = arena_new();
	double per_ms = 1000 * ticks_per_us(), silence_ms = argument(argc, argv, 3, 450);
	long gap = (long)(1000 * turns_per_us()), in_bursts = 0, in_trickles = 0;
	uint64_t end = ticks() + (uint64_t)(argument(argc, argv, 1, 15) * 1000 * per_ms);

	while (ticks() < end) {
		in_bursts +=
			burst(&arena, ticks() + (uint64_t)(argument(argc, argv, 2, 50) * per_ms));
		if (argument(argc, argv, 4, 0) > 0)
			usleep((useconds_t)(1000 * silence_ms));
		else
			in_trickles +=
				trickle(&arena, ticks() + (uint64_t)(silence_ms * per_ms), gap);
	}
	printf("{\"burst\": %ld, \"trickle\": %ld}\n", in_bursts, in_trickles);
	return 0;
}
