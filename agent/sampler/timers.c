/* The timer engine: two cpu-clock events with one period, started a window apart. */
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "agent/sampler/trigger.h"
#include "base/clock.h"

#define ARM_TRIES 4
/* Each window is measured, so the distance only has to stay well inside the plausible lengths. */
#define ARM_TOLERANCE 0.2
#define MIN_TOLERANCE_NS (5 * US)

/* Setting the period restarts the timer, just before the call returns. */
static int64_t restart(int fd, int64_t period_ns)
{
	return ioctl(fd, PERF_EVENT_IOC_PERIOD, &period_ns) < 0 ? 0 : monotonic_ns();
}

/*
 * This works from any CPU, through the kernel's cross-CPU calls. Moving there first would be more
 * exact, but a cpuset may forbid it, and a real-time task there would never let us run.
 */
enum arming timers_arm(const struct trigger *t, struct cadence c)
{
	int64_t period_ns = c.period, window_ns = c.window;
	double tolerance_ns = MAX(ARM_TOLERANCE * (double)window_ns, MIN_TOLERANCE_NS);

	for (int try = 0; try < ARM_TRIES; try++) {
		/* The first call wakes the CPU and warms the path, so the next two take equally
		 * long. */
		int64_t warm_ns = restart(t->close_fd, period_ns);
		int64_t opened_ns = restart(t->open_fd, period_ns);

		while (monotonic_ns() < warm_ns + window_ns)
			;

		int64_t closed_ns = restart(t->close_fd, period_ns);
		if ((double)llabs(closed_ns - opened_ns - window_ns) <= tolerance_ns)
			return ARMED;
	}
	return ARMED_ROUGHLY;
}
