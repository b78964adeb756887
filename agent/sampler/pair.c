#include "agent/sampler/pair.h"

#include <stdlib.h>
#include <sys/ioctl.h>

#include "agent/pmu/perf.h"
#include "base/clock.h"
#include "base/fd.h"

#define ARM_TRIES 4
/* Each window is measured, so the distance only has to stay well inside the plausible lengths. */
#define ARM_TOLERANCE 0.2
#define MIN_TOLERANCE_NS (5 * US)

static int open_timer(int cpu, int program_fd, int *out, struct error *err)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = DAY,
	};
	AUTO_CLOSE int fd = perf_open(attr, cpu == PAIR_THIS_THREAD ? 0 : -1, cpu, -1);

	if (fd < 0)
		return perf_error(err, "cpu-clock", cpu);
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) < 0)
		return error_sys(err, "attach a BPF program to cpu-clock");
	*out = take_fd(&fd);
	return 0;
}

int pair_open(struct pair *p, int cpu, int open_program_fd, int close_program_fd, struct error *err)
{
	int rc = open_timer(cpu, open_program_fd, &p->open_fd, err);

	return rc < 0 ? rc : open_timer(cpu, close_program_fd, &p->close_fd, err);
}

/* Setting the period restarts the timer, just before the call returns. */
static int64_t restart(int fd, int64_t period_ns)
{
	return ioctl(fd, PERF_EVENT_IOC_PERIOD, &period_ns) < 0 ? 0 : monotonic_ns();
}

/*
 * This works from any CPU, through the kernel's cross-CPU calls. Moving there first would be more
 * exact, but a cpuset may forbid it, and a real-time task there would never let us run.
 */
bool pair_arm(const struct pair *p, int64_t period_ns, int64_t window_ns)
{
	double tolerance_ns = MAX(ARM_TOLERANCE * (double)window_ns, MIN_TOLERANCE_NS);

	for (int try = 0; try < ARM_TRIES; try++) {
		/* The first call wakes the CPU and warms the path, so the next two take equally
		 * long. */
		int64_t warm_ns = restart(p->close_fd, period_ns);
		int64_t opened_ns = restart(p->open_fd, period_ns);

		while (monotonic_ns() < warm_ns + window_ns)
			;

		int64_t closed_ns = restart(p->close_fd, period_ns);
		if ((double)llabs(closed_ns - opened_ns - window_ns) <= tolerance_ns)
			return true;
	}
	return false;
}

void pair_close(struct pair *p)
{
	close_fd(&p->open_fd);
	close_fd(&p->close_fd);
}
