/*
 * gaps SECONDS: spins on the clock, and then prints each gap in it: its start and end in
 * nanoseconds, and 1 if another task ran in it.
 */
#include <err.h>
#include <sys/resource.h>

#include "tests/workloads/workload.h"

#define LEAST_GAP_NS 500
#define MOST_GAPS_A_SECOND 50000

struct gap {
	int64_t start, end;
	int preempted;
};

static long preemptions(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nivcsw;
}

int main(int argc, char **argv)
{
	double seconds = argument(argc, argv, 1, 5);
	size_t n = 0, room = (size_t)((seconds + 1) * MOST_GAPS_A_SECOND);
	/* Populated, since a page fault would be a gap, and might be sampled. */
	struct gap *gaps = mmap(NULL, room * sizeof(*gaps), PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	long seen = preemptions();
	int64_t last = read_clock(CLOCK_MONOTONIC), end = last + (int64_t)(seconds * 1e9);

	if (gaps == MAP_FAILED)
		err(1, "make room for the gaps");
	while (last < end && n < room) {
		int64_t now = read_clock(CLOCK_MONOTONIC);

		if (now - last >= LEAST_GAP_NS) {
			long count = preemptions();

			gaps[n++] = (struct gap){ last, now, count != seen };
			seen = count;
			/* Asking takes long enough to pass for a gap itself. */
			now = read_clock(CLOCK_MONOTONIC);
		}
		last = now;
	}
	if (n == room)
		errx(1, "the clock is too slow to find gaps with");
	for (size_t i = 0; i < n; i++)
		printf("%lld %lld %d\n", (long long)gaps[i].start, (long long)gaps[i].end,
		       gaps[i].preempted);
	return 0;
}
