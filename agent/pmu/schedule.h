/* What one kind of core will count: groups that fit its PMU, each metric whole within one. */
#pragma once

#include "agent/pmu/catalog.h"
#include "metrics/bind.h"

#define SCHEDULE_MAX_GROUPS 64
#define GROUP_MAX_EVENTS 12

/* The one question that is put to the PMU. */
struct fit {
	/* Fails with -ENOSPC if they are too many together, or with why one cannot be counted. */
	int (*test)(const struct fit *fit, const GPtrArray *events, struct error *err);
	int cpu;
	unsigned int
		triggers; /* counters of cycles that the engine holds; windows read the first */
	GHashTable *ways; /* see ways_find(); or NULL, to count only */
};

struct missing_counter {
	char *name, *reason;
};

typedef struct schedule {
	GPtrArray *groups;   /* at least one, each of const struct event; any trigger comes first */
	GPtrArray *bindings; /* struct binding, one for each metric */
	GArray *missing;     /* struct missing_counter */
} Schedule;

/* For some of the library's metrics, and the events that the settings name. Borrows from c. */
struct schedule *schedule_make(const struct catalog *c, guint type, const GPtrArray *metrics,
			       const struct fit *fit);
/* Why an event, spelled as it was asked for, is not counted; or NULL. */
const char *schedule_why_not(const struct schedule *s, const char *event);
/* The events of all groups, each once: a new array. */
GPtrArray *schedule_events(const struct schedule *s);
void schedule_free(struct schedule *s); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Schedule, schedule_free)
