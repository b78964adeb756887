/* Whose events are counted. */
#pragma once

#include "agent/counting/cgroupfs.h"
#include "agent/pmu/perf.h"

#define SCOPE_USUAL_TASKS 32768

enum scope_kind {
	SCOPE_HOST,
	SCOPE_PROCESS,
	SCOPE_THREAD,
	SCOPE_COMMAND, /* a thread, from its exec on */
	SCOPE_CGROUPS,
	SCOPE_SERVICES,
};

struct scope {
	enum scope_kind kind;
	int pid;
	bool inherits;
	uint32_t max_tasks; /* that inherit, at a time */
	GArray *cgroups;    /* struct cgroup_folder, of one hierarchy; or NULL */
};

static inline bool scope_is_of_tasks(const struct scope *s)
{
	return s->kind >= SCOPE_PROCESS && s->kind <= SCOPE_COMMAND;
}

/* How many sets of counts it has: one for each cgroup, or else one. */
static inline guint scope_rows(const struct scope *s)
{
	return s->kind == SCOPE_CGROUPS ? s->cgroups->len : 1;
}

/* Where to count for one row: a new array of struct perf_place. Tasks are on any CPU. */
int scope_places(const struct scope *s, guint row, GArray **out, struct error *err);
/* Has an event of those places start when it should, and pass to new tasks. */
void scope_apply(const struct scope *s, struct perf_event_attr *attr);
