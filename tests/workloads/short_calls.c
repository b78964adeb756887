/*
 * short_calls [SECONDS]: calls of a few microseconds, in random order. One function has four
 * fifths of the time and no faults; the other has them all.
 */
#include "tests/workloads/workload.h"

#define CALL_US 4
#define PAGES_PER_RESET 64

FUNCTION void quiet_majority(long turns)
{
	burn(turns);
}

FUNCTION void faulting_minority(struct arena *a)
{
	fault(a);
}

int main(int argc, char **argv)
{
	struct truth truths[] = { { "quiet_majority" }, { "faulting_minority" } };
	long turns = (long)(CALL_US * turns_per_us());
	int64_t start_ns = read_clock(CLOCK_MONOTONIC), now_ns = start_ns;
	int64_t end_ns = start_ns + (int64_t)(argument(argc, argv, 1, 15) * 1e9);
	struct arena arena = arena_new();
	unsigned int seed = 1;

	while (now_ns < end_ns) {
		/* A fault's cost differs between hosts, so the odds follow the share so far. */
		int behind = truths[0].ns < 0.8 * (double)(now_ns - start_ns);
		int faults = rand_r(&seed) % 100 < (behind ? 5 : 70);
		int64_t before_ns = now_ns;

		if (faults)
			faulting_minority(&arena);
		else
			quiet_majority(turns);
		now_ns = read_clock(CLOCK_MONOTONIC);
		/* A call this long was preempted, and must not sway the odds. */
		if (now_ns - before_ns > 100000) {
			start_ns += now_ns - before_ns;
			before_ns = now_ns;
		}
		truths[faults].ns += (double)(now_ns - before_ns);
		truths[faults].faults += faults;
		if (arena.used == PAGES_PER_RESET) {
			arena_reset(&arena);
			now_ns = read_clock(CLOCK_MONOTONIC);
		}
	}
	print_truth(truths, 2, (double)(now_ns - start_ns));
	return 0;
}
