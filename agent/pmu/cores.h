/* The kinds of core that this host has: one, or several on a hybrid CPU. Each has its own PMU. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define PMU_DEVICES "/sys/bus/event_source/devices"

struct core_type {
	char *root;   /* as for cpus_read() */
	char *pmu;    /* "cpu" if there is none */
	char *folder; /* the PMU's in sysfs, or NULL */
	uint32_t perf_type;
	bool hybrid; /* the host has other kinds too */
	char *cpuid; /* as metrics/cpuid.h has it; "unknown" if the host does not tell */
};

/* A new array of at least one struct core_type, in the order of their names. */
GPtrArray *core_types_read(const char *root);
/* An index in types. It is asked afresh, since a PMU may list only the CPUs that are online. */
guint core_type_of(const GPtrArray *types, int cpu);
/* The value of one of formula_literals, or NAN. */
double core_type_literal(const struct core_type *type, const char *name);
