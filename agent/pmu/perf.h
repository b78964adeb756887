/* What every user of perf events needs. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"

/* Returns a descriptor, or -1 with errno set. */
int perf_open(struct perf_event_attr attr, int pid, int cpu, int group_fd);
/* Describes errno after a failed perf_open(), with the remedy, and returns -errno. */
int perf_error(struct error *err, const char *event, int cpu);

/* Parses the kernel's "0-3,8" into a new array of int. */
int cpus_parse(const char *list, GArray **out, struct error *err);
int cpus_online(GArray **out, struct error *err);
