/* How each counter of one kind of core can take event samples. */
#pragma once

#include "agent/pmu/schedule.h"

#define WAY_FAITHLESS "this PMU's interrupts for it come late or not at all"

struct way {
	unsigned int precise_ip; /* as in perf_event_attr */
	bool can_overflow;
	const char *precision; /* as batches have it */
	const char *reason;    /* why it takes none, or NULL. It may turn out later. */
};

/*
 * A new table, from each event of the schedule to the most precise way in which its groups still
 * fit. Unless `wanted`, none samples.
 */
GHashTable *ways_find(const struct schedule *s, const struct core_type *type, struct fit fit,
		      bool wanted);

static inline struct way *way_of(GHashTable *ways, const struct event *event)
{
	return ways ? g_hash_table_lookup(ways, event) : NULL;
}
