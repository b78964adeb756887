/* What the agent knows of each combination of cgroups that the BPF programs have introduced. */
#pragma once

#include "agent/labels/filter.h"

enum cgroup_path {
	PATH_UNIFIED,
	PATH_CPU, /* in v1's hierarchy with that controller */
	PATHS,
};

struct membership {
	uint64_t id;
	struct cgroup_labels labels;
	uint32_t matches; /* enum path_match */
	bool whole;       /* false: its paths could not be read, and the rest says nothing */
	bool admitted;
	char *paths[PATHS]; /* each may be NULL; all are without totals */
};

struct memberships;

/* Borrows both. admissions is the programs' table. */
struct memberships *memberships_new(const struct settings *settings, volatile __u64 *admissions);
/* A membership_fn. */
void memberships_learn(void *memberships, const struct membership_record *r, size_t text_bytes);
/* Lasts until the next call of any of these. If NULL, the programs will introduce it again. */
const struct membership *memberships_find(struct memberships *table, uint64_t id);
/* Tells the programs whether they may copy its stacks. */
void memberships_answer(struct memberships *table, const struct membership *m);
/* Once there are many, forgets those that the programs have forgotten. */
void memberships_tidy(struct memberships *table);
void memberships_free(struct memberships *table); /* accepts NULL */
