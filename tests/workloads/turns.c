/*
 * turns [SECONDS [TURN_US [PAGES]]]: three functions take turns, with many, some and no page
 * faults. A turn lasts a fixed time or, given PAGES, as long as that many dense faults take.
 */
#include "tests/workloads/workload.h"

#define SPARSE_GAP_US 6
#define MAX_PAGES (ARENA_PAGES / 2)

FUNCTION long dense_faults(struct arena *a, uint64_t until, long most)
{
	long pages = 0;

	for (; pages < most && ticks() < until; pages++)
		fault(a);
	return pages;
}

FUNCTION long sparse_faults(struct arena *a, uint64_t until, long gap_turns)
{
	long pages = 0;

	for (; pages < MAX_PAGES && ticks() < until; pages++) {
		fault(a);
		burn(gap_turns);
	}
	return pages;
}

FUNCTION long no_faults(uint64_t until)
{
	while (ticks() < until)
		burn(100);
	return 0;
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
	struct truth truths[] = { { "dense_faults" }, { "sparse_faults" }, { "no_faults" } };
	struct truth rest = { 0 };
	uint64_t turn = (uint64_t)(argument(argc, argv, 2, 400) * ticks_per_us());
	long pages = (long)argument(argc, argv, 3, 0), gap = (long)(SPARSE_GAP_US * turns_per_us());
	int64_t end_ns = read_clock(CLOCK_MONOTONIC) + (int64_t)(argument(argc, argv, 1, 15) * 1e9);
	int64_t since_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
	struct arena arena = arena_new();

	if (pages < 0 || pages > MAX_PAGES)
		return EXIT_FAILURE;
	while (read_clock(CLOCK_MONOTONIC) < end_ns) {
		uint64_t until = pages ? UINT64_MAX : ticks() + turn;

		book(&truths[0], dense_faults(&arena, until, pages ? pages : MAX_PAGES), &since_ns);
		book(&truths[1], sparse_faults(&arena, ticks() + turn, gap), &since_ns);
		book(&truths[2], no_faults(ticks() + turn), &since_ns);
		arena_reset(&arena);
		book(&rest, 0, &since_ns);
	}
	print_truth(truths, 3, (double)since_ns);
	return 0;
}
