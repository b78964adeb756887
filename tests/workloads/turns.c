/* turns [SECONDS [TURN_US]]: three functions take turns, with many, some and no page faults. */
#include "tests/workloads/workload.h"

#define SPARSE_GAP_US 6

FUNCTION void dense_faults(struct arena *a, long pages)
{
	while (pages-- > 0)
		fault(a);
}

FUNCTION void sparse_faults(struct arena *a, long pages, long gap_turns)
{
	while (pages-- > 0) {
		fault(a);
		burn(gap_turns);
	}
}

FUNCTION void no_faults(long turns)
{
	burn(turns);
}

/* How many pages fill a turn, from how fast they have gone so far. */
static long pages_for(const struct truth *t, double turn_us)
{
	double pages = t->faults > 0 ? turn_us * 1000 * t->faults / t->ns : 20;

	return pages < 1 ? 1 : pages > ARENA_PAGES / 2.0 ? ARENA_PAGES / 2 : (long)pages;
}

/* CPU time, not the wall's, so that the truth holds when the process is preempted. */
static void book(struct truth *t, long faults, int64_t *since_ns)
{
	int64_t now_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);

	t->ns += (double)(now_ns - *since_ns);
	t->faults += (double)faults;
	*since_ns = now_ns;
}

int main(int argc, char **argv)
{
	struct truth truths[] = { { "dense_faults" }, { "sparse_faults" }, { "no_faults" } }, rest = { 0 };
	double turn_us = argument(argc, argv, 2, 400), speed = turns_per_us();
	int64_t end_ns = read_clock(CLOCK_MONOTONIC) + (int64_t)(argument(argc, argv, 1, 15) * 1e9);
	int64_t since_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
	struct arena arena = arena_new();

	while (read_clock(CLOCK_MONOTONIC) < end_ns) {
		long dense = pages_for(&truths[0], turn_us), sparse = pages_for(&truths[1], turn_us);

		dense_faults(&arena, dense);
		book(&truths[0], dense, &since_ns);
		sparse_faults(&arena, sparse, (long)(SPARSE_GAP_US * speed));
		book(&truths[1], sparse, &since_ns);
		no_faults((long)(turn_us * speed));
		book(&truths[2], 0, &since_ns);
		arena_reset(&arena);
		book(&rest, 0, &since_ns);
	}
	print_truth(truths, 3, (double)since_ns);
	return 0;
}
