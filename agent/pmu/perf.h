/* What every user of perf events needs. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "agent/pmu/event.h"
#include "base/error.h"

/* For counting the event, and no more. */
struct perf_event_attr perf_attr_of(const struct event *e);
/* Returns a descriptor, or -1 with errno set. */
int perf_open(struct perf_event_attr attr, int pid, int cpu, int group_fd);

struct perf_place {
	int pid, cpu;   /* -1 for any */
	bool is_cgroup; /* then pid is a descriptor of its folder */
};

struct perf_count {
	uint64_t value, enabled_ns, running_ns;
};

static inline double perf_count_running(struct perf_count c)
{
	return c.running_ns < c.enabled_ns ? (double)c.running_ns / (double)c.enabled_ns : 1;
}

static inline void perf_count_add(struct perf_count *into, struct perf_count more)
{
	into->value += more.value;
	into->enabled_ns += more.enabled_ns;
	into->running_ns += more.running_ns;
}

/* Likewise, for an event by itself that perf_read_count() will read. */
int perf_open_for(struct perf_event_attr attr, struct perf_place place);
bool perf_read_count(int fd, struct perf_count *out);
/* For one on a whole CPU: false once that has been offline, but not while it awaits its turn. */
bool perf_is_alive(int fd);

/* Describes errno after a failed perf_open(), with the remedy, and returns -errno. */
int perf_error(struct error *err, const char *event, int cpu);

struct perf_reading {
	uint64_t value, running_ns;
};

/* False for a pinned event that found no free counter. */
bool perf_read(int fd, struct perf_reading *out);
/* Whether it counts right now. An event never does again once its CPU has been offline. */
bool perf_is_running(int fd);
/* The interrupts a second beyond which the kernel throttles an event. It lowers this by itself. */
double perf_max_sample_rate(void);
