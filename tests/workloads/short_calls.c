/*
 * short_calls [SECONDS]: calls of a few microseconds, in random order. One function has four
 * fifths of the time and no faults; the other has them all.
 */
#include "tests/workloads/workload.h"

#define CALL_US 4
#define PAGES_PER_RESET 64
#define QUIET_OVER_FAULTING 4.2 /* a little over 4, for the time between calls */
#define ROUND_NS 1e8
#define PREEMPTED_NS 500000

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
	int64_t now_ns = read_clock(CLOCK_MONOTONIC);
	int64_t end_ns = now_ns + (int64_t)(argument(argc, argv, 1, 15) * 1e9);
	struct arena arena = arena_new();
	unsigned int seed = 1;
	double odds = 0.3, quiet_ns = 0, round_ns = 0, total_ns = 0;

	while (now_ns < end_ns) {
		int faults = rand_r(&seed) < odds / (1 + odds) * RAND_MAX;
		int64_t before_ns = now_ns;

		if (faults)
			faulting_minority(&arena);
		else
			quiet_majority(turns);
		if (arena.used == PAGES_PER_RESET)
			arena_reset(&arena);
		now_ns = read_clock(CLOCK_MONOTONIC);

		double ns = now_ns - before_ns < PREEMPTED_NS ? (double)(now_ns - before_ns) : 0;
		truths[faults].ns += ns;
		truths[faults].faults += faults;
		quiet_ns += faults ? 0 : ns;
		round_ns += ns;
		/*
		 * A fault's cost differs between hosts, so the odds must adapt. They do so seldom:
		 * reacting to each interrupt would make the time after one, the window, atypical.
		 */
		if (round_ns > ROUND_NS) {
			odds *= quiet_ns / (round_ns - quiet_ns + 1) / QUIET_OVER_FAULTING;
			total_ns += round_ns;
			quiet_ns = round_ns = 0;
		}
	}
	print_truth(truths, 2, total_ns + round_ns);
	return 0;
}
