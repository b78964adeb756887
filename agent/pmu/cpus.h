/* CPU numbers, which may have gaps and can change. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Parses the kernel's "0-3,8" into a new array of int. */
int cpus_parse(const char *list, GArray **out, struct error *err);
/* which is "online", "present" or "possible". root is "", or a copy of /sys and /proc for tests. */
int cpus_read(const char *root, const char *which, GArray **out, struct error *err);
bool cpus_include(const GArray *cpus, int cpu);
/* Holds the calling thread to these, which must ascend. False if its cpuset has none of them. */
bool cpus_confine(const int *cpus, size_t n);
