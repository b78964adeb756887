/*
 * rival COMMAND..: runs the command beside a group that needs every counter of CPU 0, so that the
 * kernel must give that group and the command's own counters turns.
 */
#include <err.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_COUNTERS 64

static int open_cycles(int leader)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
	};

	/* The descriptor stays open across exec, which keeps the counter alive. */
	return (int)syscall(SYS_perf_event_open, &attr, -1, 0, leader, 0);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: rival COMMAND..");

	int leader = open_cycles(-1);
	if (leader < 0)
		err(1, "open cycles");
	/* The kernel refuses the first member that could never fit. */
	for (int n = 1; open_cycles(leader) >= 0; n++)
		if (n == MAX_COUNTERS)
			errx(1, "the PMU does not run out of counters");
	execvp(argv[1], argv + 1);
	err(1, "run %s", argv[1]);
}
