/*
 * Other users of CPU 0's PMU, beside a command:
 *
 *   rival all COMMAND..     a group that needs every counter, and takes turns with other groups
 *   rival N COMMAND..       N counters that never give way, as the NMI watchdog's does not
 */
#include <err.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_COUNTERS 64

static int open_cycles(int leader, bool pinned)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.pinned = pinned,
	};

	/* The descriptor stays open across exec, which keeps the counter alive. */
	return (int)syscall(SYS_perf_event_open, &attr, -1, 0, leader, 0);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: rival all|N COMMAND..");

	bool all = strcmp(argv[1], "all") == 0;
	long wanted = all ? MAX_COUNTERS : strtol(argv[1], NULL, 10), n = 1;
	int leader = open_cycles(-1, !all);

	if (leader < 0)
		err(1, "open cycles");
	/* The kernel refuses the first member that could never fit. */
	while (n < wanted && open_cycles(leader, false) >= 0)
		n++;
	if (all == (n == wanted))
		errx(1, "the PMU has %ld counters", n);
	execvp(argv[2], argv + 2);
	err(1, "run %s", argv[2]);
}
