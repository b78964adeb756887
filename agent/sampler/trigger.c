#include "agent/sampler/trigger.h"

#include <sys/ioctl.h>

#include "agent/pmu/event.h"
#include "agent/pmu/perf.h"
#include "base/clock.h"
#include "base/fd.h"

#define MODULE_FOLDER "/sys/module/saccade"
#define NEVER DAY

unsigned int engine_counters(enum engine engine)
{
	return engine == ENGINE_PAIR ? 2 : engine == ENGINE_MODULE;
}

/* Pinned, since a trigger that took turns with other tools would leave time unsampled. */
static int open_event(enum engine engine, int cpu, int leader, int *out, struct error *err)
{
	bool is_timer = engine == ENGINE_TIMER;
	struct perf_event_attr attr = {
		.type = is_timer ? PERF_TYPE_SOFTWARE : PERF_TYPE_HARDWARE,
		.config = is_timer ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_HW_CPU_CYCLES,
		.sample_period = NEVER,
		.pinned = !is_timer && leader < 0,
	};

	*out = perf_open(attr, cpu == TRIGGER_THIS_THREAD ? 0 : -1, cpu, is_timer ? -1 : leader);
	if (*out >= 0)
		return 0;
	if (!is_timer && errno == ENOENT)
		return error_set(err, -ENOENT, NO_PMU);
	if (!is_timer && errno == EOPNOTSUPP)
		return error_set(err, -ENOTSUP, "this host's counters can count but not interrupt");
	return perf_error(err, is_timer ? "cpu-clock" : "cycles", cpu);
}

static int open_events(struct trigger *t, enum engine engine, int cpu, struct error *err)
{
	struct perf_reading unused;
	int rc = open_event(engine, cpu, -1, &t->close_fd, err);

	t->engine = engine;
	if (rc == 0 && engine != ENGINE_MODULE)
		rc = open_event(engine, cpu, t->close_fd, &t->open_fd, err);
	if (rc == 0 && !perf_read(t->close_fd, &unused))
		return error_set(
			err, -ENOSPC,
			"other tools or the NMI watchdog hold too many of CPU %d's hardware counters",
			cpu);
	return rc;
}

int engine_check(enum engine engine, int cpu, struct error *err)
{
	AUTO_TRIGGER struct trigger t = TRIGGER_CLOSED;
	int rc = open_events(&t, engine, cpu, err);

	if ((rc == 0 || rc == -ENOSPC) && engine == ENGINE_MODULE &&
	    !g_file_test(MODULE_FOLDER, G_FILE_TEST_EXISTS))
		return error_set(
			err, -ENOENT,
			"the kernel module is not loaded; on Linux 6.12 or later, install it "
			"and run modprobe saccade");
	return rc;
}

int trigger_open(struct trigger *t, enum engine engine, int cpu, int open_program_fd,
		 int close_program_fd, struct error *err)
{
	int rc = open_events(t, engine, cpu, err);

	if (rc == 0 &&
	    (ioctl(t->close_fd, PERF_EVENT_IOC_SET_BPF, close_program_fd) < 0 ||
	     (t->open_fd >= 0 && ioctl(t->open_fd, PERF_EVENT_IOC_SET_BPF, open_program_fd) < 0)))
		return error_sys(err, "attach a BPF program to the trigger");
	return rc;
}

enum arming trigger_arm(struct trigger *t, struct cadence c)
{
	if (t->engine == ENGINE_TIMER)
		return timers_arm(t, c);
	if (t->engine == ENGINE_PAIR)
		return pair_arm(t, c);
	/* From its first overflow on, the program sets the periods. */
	return ioctl(t->close_fd, PERF_EVENT_IOC_PERIOD, &c.window) < 0 ? ARMING_FAILED : ARMED;
}

void trigger_silence(const struct trigger *t)
{
	int64_t never = NEVER;

	ioctl(t->close_fd, PERF_EVENT_IOC_PERIOD, &never);
	if (t->open_fd >= 0)
		ioctl(t->open_fd, PERF_EVENT_IOC_PERIOD, &never);
}

void trigger_close(struct trigger *t)
{
	/* A BPF map can keep the event alive for a while after it is closed. */
	if (t->close_fd >= 0)
		ioctl(t->close_fd, PERF_EVENT_IOC_DISABLE, 0);
	close_fd(&t->open_fd);
	close_fd(&t->close_fd);
}
