/*
 * callers [SECONDS]: two functions call a third for a few microseconds at a time. One hands it
 * fresh pages, and the other, from within a recursion, pages that it has touched before.
 */
#include "tests/workloads/workload.h"

#define WORK_US 3
#define RECURSION 4
#define PREEMPTED_US 500

FUNCTION void touch(volatile char *page, long turns)
{
	*page = 1;
	burn(turns);
}

FUNCTION void cold_caller(struct arena *a, long turns)
{
	touch(a->base + a->page_bytes * a->used++, turns);
}

/* NOLINTNEXTLINE(misc-no-recursion): that is what it is for */
FUNCTION void warm_caller(int depth, long turns)
{
	static char page[1];

	if (depth > 0)
		warm_caller(depth - 1, turns);
	else
		touch(page, turns);
}

int main(int argc, char **argv)
{
	struct truth truths[] = { { "cold_caller" }, { "warm_caller" } };
	struct arena arena = arena_new();
	double per_us = ticks_per_us(), total_ns = 0;
	long turns = (long)(WORK_US * turns_per_us());
	uint64_t end = ticks() + (uint64_t)(argument(argc, argv, 1, 5) * 1e6 * per_us);
	unsigned int seed = 1;

	for (uint64_t start = ticks(); start < end; start = ticks()) {
		int warm = rand_r(&seed) % 2;

		if (warm)
			warm_caller(RECURSION, turns);
		else
			cold_caller(&arena, turns);

		double us = (double)(ticks() - start) / per_us;
		if (us < PREEMPTED_US) {
			truths[warm].ns += 1000 * us;
			truths[warm].faults += !warm;
			total_ns += 1000 * us;
		}
		if (arena.used == ARENA_PAGES)
			arena_reset(&arena);
	}
	print_truth(truths, 2, total_ns);
	return 0;
}
