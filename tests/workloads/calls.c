/*
 * calls [SECONDS [CALL_US [MAJORITY]]]: three functions with many, some and no page faults are
 * called in random order. With MAJORITY, the first, second or third has four fifths of the time.
 */
#include "tests/workloads/workload.h"

#define STEP_US 0.1
#define DENSE_GAP_US 1
#define SPARSE_GAP_US 5
#define PREEMPTED_US 500

struct worker {
	struct arena *arena;
	long step_turns, steps_per_fault, steps;
};

/* Returns its ticks, from readings that are both inside the function. */
INLINE uint64_t work(struct worker *w, uint64_t length)
{
	uint64_t start = ticks(), now;

	do {
		burn(w->step_turns);
		if (++w->steps == w->steps_per_fault) {
			w->steps = 0;
			if (w->arena->used < ARENA_PAGES)
				fault(w->arena);
		}
		now = ticks();
	} while (now - start < length);
	return now - start;
}

/* The different constants keep the linker from folding these into one. */
FUNCTION uint64_t dense(struct worker *w, uint64_t length)
{
	return work(w, length + 1);
}

FUNCTION uint64_t sparse(struct worker *w, uint64_t length)
{
	return work(w, length + 2);
}

FUNCTION uint64_t none(struct worker *w, uint64_t length)
{
	return work(w, length + 3);
}

int main(int argc, char **argv)
{
	uint64_t (*const functions[])(struct worker *, uint64_t) = { dense, sparse, none };
	struct truth truths[] = { { "dense" }, { "sparse" }, { "none" } };
	struct arena arena = arena_new();
	double per_us = ticks_per_us(), call_us = argument(argc, argv, 2, 4), total_ns = 0;
	long step = (long)(STEP_US * turns_per_us()), majority = (long)argument(argc, argv, 3, 0);
	struct worker workers[] = { { &arena, step, (long)(DENSE_GAP_US / STEP_US) },
				    { &arena, step, (long)(SPARSE_GAP_US / STEP_US) },
				    { &arena, step, -1 } };
	uint64_t end = ticks() + (uint64_t)(argument(argc, argv, 1, 15) * 1e6 * per_us);
	unsigned int seed = 1;

	while (ticks() < end) {
		long i = majority && rand_r(&seed) % 10 < 7 ? majority - 1 : rand_r(&seed) % 3;
		long before = arena.used;
		double us =
			(double)functions[i](&workers[i], (uint64_t)(call_us * per_us)) / per_us;

		if (us < call_us + PREEMPTED_US) {
			truths[i].ns += 1000 * us;
			truths[i].faults += (double)(arena.used - before);
			total_ns += 1000 * us;
		}
		if (arena.used > ARENA_PAGES / 4)
			arena_reset(&arena);
	}
	print_truth(truths, 3, total_ns);
	return 0;
}
