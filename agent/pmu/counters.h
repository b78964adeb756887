/* One CPU's counters: every group of its schedule, of which one counts at a time. */
#pragma once

#include "agent/pmu/ways.h"

/* The period of a counter that can overflow, until it is given a real one. */
#define COUNTER_NEVER (UINT64_C(1) << 46)

typedef struct counters Counters;

struct counters_opts {
	const GPtrArray *groups; /* as in a schedule */
	int cpu;
	bool has_trigger;             /* the first event of each group is the engine's to open */
	bool pinned;                  /* never give way to other users of the PMU */
	GHashTable *ways;             /* or NULL, to count only */
	int program_fd;               /* BPF to run at each overflow; 0 for none */
	const struct event *left_out; /* or NULL */
};

/* No group counts yet. */
int counters_open(const struct counters_opts *opts, struct counters **out, struct error *err);
/* Stops the group that was counting. Starting one again revives it, if it was pushed out. */
void counters_start(struct counters *c, guint group);

/* The descriptor of a group's event; -1 for the trigger, and for one that is left out. */
int counters_fd(const struct counters *c, guint group, guint event);
void counters_free(struct counters *c); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Counters, counters_free)

/* Asks the kernel, by running the events on cpu beside whatever else holds counters there. */
struct fit counters_fit(int cpu, unsigned int triggers);
