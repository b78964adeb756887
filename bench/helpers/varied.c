/*
 * varied MILLISECONDS [STACKS [THREADS [FIRST]]]: for that long by the wall, each thread works at
 * the end of one call path after another, and takes a few page faults there. The paths are
 * numbered, and it draws from STACKS of them, starting at FIRST.
 */
#include <pthread.h>

#include "tests/workloads/workload.h"

#define BRANCHES 4
#define DEPTH 12
#define MOST_THREADS 64
#define WORK_TURNS 50000
#define PAGES_HELD 16

typedef void step_fn(struct arena *a, unsigned long path, int depth);

static step_fn *steps[BRANCHES];
static unsigned long stacks, first;
static int64_t end_ns;

INLINE void step(struct arena *a, unsigned long path, int depth)
{
	if (depth < DEPTH) {
		steps[path % BRANCHES](a, path / BRANCHES, depth + 1);
		return;
	}
	burn(WORK_TURNS);
	fault(a);
	if (a->used == PAGES_HELD)
		arena_reset(a);
}

/* The number keeps the compiler from folding them into one. */
#define STEP(name, number)                                                                         \
	FUNCTION void name(struct arena *a, unsigned long path, int depth)                         \
	{                                                                                          \
		burn(number);                                                                      \
		step(a, path, depth);                                                              \
	}

STEP(go_north, 1)
STEP(go_east, 2)
STEP(go_south, 3)
STEP(go_west, 4)

static step_fn *steps[BRANCHES] = { go_north, go_east, go_south, go_west };

FUNCTION void *wander(void *unused)
{
	struct arena arena = arena_new();
	unsigned int seed = (unsigned int)gettid();

	while (read_clock(CLOCK_MONOTONIC) < end_ns)
		step(&arena, first + (unsigned long)rand_r(&seed) % stacks, 0);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t others[MOST_THREADS];
	int threads = (int)argument(argc, argv, 3, 1), started = 0;

	end_ns = read_clock(CLOCK_MONOTONIC) + (int64_t)(argument(argc, argv, 1, 1000) * 1e6);
	stacks = (unsigned long)argument(argc, argv, 2, 1);
	first = (unsigned long)argument(argc, argv, 4, 0);
	if (stacks < 1 || threads > MOST_THREADS)
		return 2;
	for (; started < threads - 1; started++)
		if (pthread_create(&others[started], NULL, wander, NULL) != 0)
			return 1;
	wander(NULL);
	while (started > 0)
		pthread_join(others[--started], NULL);
	return 0;
}
