/*
 * The pair engine: two counters of cycles in one group, with one period, a window apart.
 *
 * Setting a period restarts its count, so no call can shift one counter against the other. Instead
 * the closing one runs for a window and stops the group. Restarted with the full period, it is
 * then behind the opening one by what that has counted.
 */
#include <stdlib.h>
#include <sys/ioctl.h>

#include "agent/pmu/perf.h"
#include "agent/sampler/trigger.h"
#include "base/clock.h"

#define ARM_TRIES 4
#define EXACT 0.02
#define USABLE 0.2
/* QEMU loses an overflow that falls within an instruction. No real PMU minds round periods. */
#define STEP 16
/* An idle CPU counts only while it answers our reads, which is a small part of the time. */
#define IDLE_SLOWDOWN 50
#define LEAST_PATIENCE_NS (20 * MS)

static bool wait_until_stopped(int fd, int64_t window_ns)
{
	int64_t start_ns = monotonic_ns();

	/* A read would hold the overflow back, so leave a busy CPU alone for long enough. */
	while (monotonic_ns() < start_ns + window_ns * 3 / 2)
		;
	for (bool late = false; perf_is_running(fd);) {
		if (late)
			return false;
		late = monotonic_ns() > start_ns + IDLE_SLOWDOWN * window_ns + LEAST_PATIENCE_NS;
	}
	return true;
}

/* Leaves the group stopped, and gives the distance in cycles; 0 if that failed. */
static int64_t set_apart(const struct trigger *t, struct cadence c, int64_t lead)
{
	struct perf_reading before, after;

	if (ioctl(t->close_fd, PERF_EVENT_IOC_DISABLE, 0) < 0 ||
	    ioctl(t->open_fd, PERF_EVENT_IOC_PERIOD, &c.period) < 0 ||
	    ioctl(t->close_fd, PERF_EVENT_IOC_PERIOD, &lead) < 0 ||
	    !perf_read(t->open_fd, &before) || ioctl(t->close_fd, PERF_EVENT_IOC_REFRESH, 1) < 0 ||
	    !wait_until_stopped(t->close_fd, (int64_t)((double)c.window * c.ns_per_unit)) ||
	    !perf_read(t->open_fd, &after))
		return 0;
	return (int64_t)(after.value - before.value);
}

enum arming pair_arm(struct trigger *t, struct cadence c)
{
	double miss = 1;

	c.period -= c.period % STEP;
	for (int try = 0; try < ARM_TRIES && miss > EXACT; try++) {
		/* The group stops a little after the overflow, by about as much as last time. */
		int64_t lead = MAX(c.window - t->skid, SETTINGS_MIN_WINDOW_CYCLES) / STEP * STEP;
		int64_t distance = set_apart(t, c, lead);

		if (distance < lead) {
			ioctl(t->close_fd, PERF_EVENT_IOC_DISABLE, 0);
			return ARMING_FAILED;
		}
		t->skid = distance - lead;
		miss = (double)llabs(distance - c.window) / (double)c.window;
	}
	if (ioctl(t->close_fd, PERF_EVENT_IOC_PERIOD, &c.period) < 0 ||
	    ioctl(t->close_fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
		return ARMING_FAILED;
	return miss <= USABLE ? ARMED : ARMED_ROUGHLY;
}
