/* deep [SECONDS]: works at the bottom of a stack deeper than the agent will walk. */
#include "tests/workloads/workload.h"

#define DEPTH 600

/* NOLINTNEXTLINE(misc-no-recursion): the depth is the point */
FUNCTION void descend(int depth, int64_t end_ns)
{
	if (depth > 0)
		descend(depth - 1, end_ns);
	while (read_clock(CLOCK_MONOTONIC) < end_ns)
		burn(1000000);
}

int main(int argc, char **argv)
{
	descend(DEPTH, read_clock(CLOCK_MONOTONIC) + (int64_t)(argument(argc, argv, 1, 15) * 1e9));
	return 0;
}
