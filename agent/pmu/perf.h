/* What every user of perf events needs. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Returns a descriptor, or -1 with errno set. */
int perf_open(struct perf_event_attr attr, int pid, int cpu, int group_fd);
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
