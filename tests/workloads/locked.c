/* locked [SECONDS [HZ]]: spends the first fifth of every period of the clock in one function. */
#include "tests/workloads/workload.h"

/* Long beside a read of the clock, and short beside a period. */
#define STEP_US 4

FUNCTION void early_fifth(long turns)
{
	burn(turns);
}

FUNCTION void the_rest(long turns)
{
	burn(turns + 1);
}

int main(int argc, char **argv)
{
	struct truth truths[] = { { "early_fifth" }, { "the_rest" } };
	int64_t period_ns = (int64_t)(1e9 / argument(argc, argv, 2, 499));
	long turns = (long)(STEP_US * turns_per_us());
	int64_t now_ns = read_clock(CLOCK_MONOTONIC);
	int64_t end_ns = now_ns + (int64_t)(argument(argc, argv, 1, 15) * 1e9);

	/* Steps are equally long, so counting them gives the shares even under preemption. */
	for (; now_ns < end_ns; now_ns = read_clock(CLOCK_MONOTONIC)) {
		int late = now_ns % period_ns >= period_ns / 5;

		if (late)
			the_rest(turns);
		else
			early_fifth(turns);
		truths[late].ns++;
	}
	print_truth(truths, 2, truths[0].ns + truths[1].ns);
	return 0;
}
