/*
 * pingpong CGROUP CGROUP: two processes, one in each, pass a byte back and forth on the last CPU.
 * For each line of input it prints the nanoseconds that a context switch took, over a short while.
 */
#include <sched.h>

#include "tests/workloads/workload.h"

#define ROUNDS 2000
#define TRIES 25

static void join(const char *cgroup)
{
	FILE *procs = chdir(cgroup) == 0 ? fopen("cgroup.procs", "w") : NULL;

	if (!procs || fputs("0", procs) < 0 || fclose(procs) != 0)
		abort();
}

static int by_size(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double median_ns(int to, int from)
{
	double ns[TRIES];
	char byte = 0;

	for (int t = 0; t < TRIES; t++) {
		int64_t start_ns = read_clock(CLOCK_MONOTONIC);

		for (int i = 0; i < ROUNDS; i++)
			if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
				abort();
		ns[t] = (double)(read_clock(CLOCK_MONOTONIC) - start_ns) / (2 * ROUNDS);
	}
	qsort(ns, TRIES, sizeof(*ns), by_size);
	return ns[TRIES / 2];
}

int main(int argc, char **argv)
{
	int there[2], back[2];
	cpu_set_t cpus;
	char byte;

	CPU_ZERO(&cpus);
	CPU_SET(sysconf(_SC_NPROCESSORS_ONLN) - 1, &cpus);
	if (argc != 3 || sched_setaffinity(0, sizeof(cpus), &cpus) < 0 || pipe(there) < 0 ||
	    pipe(back) < 0)
		return 1;
	if (fork() == 0) {
		join(argv[2]);
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			;
		return 0;
	}
	join(argv[1]);
	while (getchar() != EOF) {
		printf("%.1f\n", median_ns(there[1], back[0]));
		fflush(stdout);
	}
	return 0;
}
