/*
 * paced SECONDS [FACTOR]: serves 100 requests a second, each in three steps, and sleeps between
 * them. FACTOR multiplies the work of `parse`. Work is measured in time, since a shared machine's
 * speed drifts by more than a comparison should forgive.
 */
#include "tests/workloads/workload.h"

#define PERIOD_NS 10000000

INLINE void work(double us, double per_us)
{
	uint64_t last = ticks();

	/* A long step is a preemption, and no work. */
	for (double left = us * per_us; left > 0;) {
		burn(100);

		uint64_t now = ticks();
		left -= (double)(now - last) < 100 * per_us ? (double)(now - last) : 0;
		last = now;
	}
}

FUNCTION void parse(double us, double per_us)
{
	work(us, per_us);
}

FUNCTION void look_up(double per_us)
{
	work(1500, per_us);
}

FUNCTION void render(double per_us)
{
	work(700, per_us);
}

int main(int argc, char **argv)
{
	double per_us = ticks_per_us(), factor = argument(argc, argv, 2, 1);
	int64_t due_ns = read_clock(CLOCK_MONOTONIC);

	for (long left = (long)(argument(argc, argv, 1, 12) * 1e9 / PERIOD_NS); left > 0; left--) {
		parse(1000 * factor, per_us);
		look_up(per_us);
		render(per_us);
		due_ns += PERIOD_NS;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){ due_ns / 1000000000, due_ns % 1000000000 },
				NULL);
	}
	return 0;
}
