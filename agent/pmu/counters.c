#include "agent/pmu/counters.h"

#include <stdint.h>
#include <string.h>

#include "agent/pmu/perf.h"
#include "base/array.h"
#include "base/fd.h"

/* Longer than the kernel takes to give each of a few competing groups a turn. */
#define TURN_WAIT_US 1000
#define TURN_TRIES 100

static bool is_hardware(const struct event *event)
{
	return event->type != PERF_TYPE_SOFTWARE;
}

static GArray *new_fds(void)
{
	GArray *fds = ARRAY_OF(int);

	g_array_set_clear_func(fds, (GDestroyNotify)close_fd);
	return fds;
}

static int open_on_cpu(const GPtrArray *events, int cpu, bool pinned, GArray *fds,
		       struct error *err)
{
	int leader = -1;

	for (guint i = 0; i < events->len; i++) {
		const struct event *event = events->pdata[i];
		struct perf_event_attr attr = {
			.type = event->type,
			.config = event->config,
			.pinned = pinned && is_hardware(event) && leader < 0,
			.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
		};
		int fd = perf_open(attr, -1, cpu, is_hardware(event) ? leader : -1);

		if (fd < 0)
			return perf_error(err, event->name, cpu);
		if (is_hardware(event) && leader < 0)
			leader = fd;
		g_array_append_val(fds, fd);
	}
	return 0;
}

/* A group can open and yet never run, when the NMI watchdog or another tool holds a counter. */
static bool gets_a_turn(int fd)
{
	for (int i = 0; i < TURN_TRIES; i++) {
		uint64_t value_and_time[2];

		if (read(fd, value_and_time, sizeof(value_and_time)) <= 0)
			return false;
		if (value_and_time[1] > 0)
			return true;
		g_usleep(TURN_WAIT_US);
	}
	return false;
}

static bool can_open(uint32_t type, uint64_t config, int cpu)
{
	AUTO_CLOSE int fd =
		perf_open((struct perf_event_attr){ .type = type, .config = config }, -1, cpu, -1);

	return fd >= 0;
}

/* Tries the events together. Sets *reason if the last of them is one too many. */
static int try_events(const GPtrArray *events, int cpu, bool pinned, const char **reason,
		      struct error *err)
{
	const struct event *last = events->pdata[events->len - 1];
	g_autoptr(GArray) fds = new_fds();
	int rc = open_on_cpu(events, cpu, pinned, fds, err);

	*reason = NULL;
	if (rc == 0 && (!is_hardware(last) || gets_a_turn(g_array_index(fds, int, fds->len - 1))))
		return 0;
	if (rc == -EACCES || rc == -EPERM || rc == -EMFILE || (rc < 0 && !is_hardware(last)))
		return rc;
	if (can_open(last->type, last->config, cpu))
		*reason = "too few free hardware counters on this host";
	else if (can_open(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, cpu))
		*reason = "this CPU does not count it";
	else
		*reason = "no hardware counters on this host";
	return 0;
}

static void clear_missing(void *missing)
{
	g_free(((struct missing_counter *)missing)->reason);
}

static void leave_out_last(struct counters *c, const char *reason)
{
	const struct event *event = g_ptr_array_remove_index(c->events, c->events->len - 1);
	struct missing_counter missing = { event, g_strdup(reason) };

	g_array_append_val(c->missing, missing);
}

int counters_open(const GPtrArray *wanted, const GArray *cpus, bool pinned, struct counters **out,
		  struct error *err)
{
	g_autoptr(Counters) c = g_new(struct counters, 1);

	*c = (struct counters){ g_ptr_array_new(), ARRAY_OF(struct missing_counter), new_fds() };
	g_array_set_clear_func(c->missing, clear_missing);
	for (guint i = 0; i < wanted->len; i++) {
		const char *reason;

		g_ptr_array_add(c->events, wanted->pdata[i]);
		int rc = try_events(c->events, g_array_index(cpus, int, 0), pinned, &reason, err);
		if (rc < 0)
			return rc;
		if (reason)
			leave_out_last(c, reason);
	}
	ARRAY_EACH(const int, cpu, cpus) {
		int rc = open_on_cpu(c->events, *cpu, pinned, c->fds, err);

		if (rc < 0)
			return rc;
	}
	*out = g_steal_pointer(&c);
	return 0;
}

const char *counters_why_not(const struct counters *c, const char *event)
{
	ARRAY_EACH(const struct missing_counter, m, c->missing) {
		if (strcmp(m->event->name, event) == 0)
			return m->reason;
	}
	return NULL;
}

const char *counters_why_not_metric(const struct counters *c, const struct metric *metric)
{
	const char *reason = counters_why_not(c, metric->numerator);

	return reason || !metric->denominator ? reason : counters_why_not(c, metric->denominator);
}

void counters_free(struct counters *c)
{
	if (!c)
		return;
	g_ptr_array_unref(c->events);
	g_array_unref(c->missing);
	g_array_unref(c->fds);
	g_free(c);
}
