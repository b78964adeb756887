#include "agent/overhead/laps.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"

static struct {
	struct laps totals;
	enum stage stage;
	int64_t wall_ns[STAGES], switched_ns; /* since the last laps_begin() */
	int64_t pool_ns, loop_ns;             /* the clocks, then */
	clockid_t loop_clock;
	bool started;
	_Atomic int64_t upload_ns;
	int64_t booked_ns; /* the loop's own */
} laps = { .loop_clock = CLOCK_THREAD_CPUTIME_ID };

void laps_start(void)
{
	laps_begin(STAGE_DRAIN);
	pthread_getcpuclockid(pthread_self(), &laps.loop_clock);
	laps.booked_ns = laps.loop_ns = clock_ns(laps.loop_clock);
	laps.pool_ns -= laps.started ? 0 : laps.loop_ns;
	laps.started = true;
}

void laps_book_loop(enum stage stage)
{
	int64_t now_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (stage == STAGE_UPLOAD)
		laps.upload_ns += now_ns - laps.booked_ns;
	laps.booked_ns = now_ns;
}

enum stage laps_switch(enum stage stage)
{
	enum stage before = laps.stage;
	int64_t now_ns = monotonic_ns();

	laps.wall_ns[before] += laps.switched_ns ? now_ns - laps.switched_ns : 1;
	laps.switched_ns = now_ns;
	laps.stage = stage;
	return before;
}

/* A job waits for the threads that it starts, so all time but the loop's is its own. */
void laps_begin(enum stage stage)
{
	int64_t loop_ns = laps.started ? clock_ns(laps.loop_clock) : 0;
	int64_t pool_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - loop_ns, wall_ns = 0;
	int64_t spent_ns = pool_ns > laps.pool_ns ? pool_ns - laps.pool_ns : 0;

	laps_switch(stage);
	for (enum stage s = 0; s < STAGES; s++)
		wall_ns += laps.wall_ns[s];
	for (enum stage s = 0; s < STAGES && wall_ns; s++) {
		laps.totals.ns[s] +=
			(int64_t)((double)spent_ns * (double)laps.wall_ns[s] / (double)wall_ns);
		laps.wall_ns[s] = 0;
	}
	laps.pool_ns += spent_ns;
	laps.totals.ns[STAGE_DRAIN] += loop_ns - laps.loop_ns;
	laps.loop_ns = loop_ns;
}

void laps_count(enum stage stage, uint64_t n)
{
	laps.totals.counts[stage] += n;
}

struct laps laps_totals(void)
{
	struct laps totals = laps.totals;

	totals.ns[STAGE_UPLOAD] = laps.upload_ns;
	totals.ns[STAGE_DRAIN] -= totals.ns[STAGE_UPLOAD];
	return totals;
}
