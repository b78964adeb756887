/* An event as one kind of core counts it. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#define EVENT_CONFIGS 3
#define NO_PMU "no hardware counters on this host"
#define NOT_COUNTED "this CPU does not count it"

struct event {
	char *name; /* in batches and reports */
	uint32_t type;
	uint64_t config[EVENT_CONFIGS]; /* perf_event_attr's config, config1 and config2 */
	bool exclude_user, exclude_kernel;
	double scale;     /* what the kernel says that each count is worth */
	bool needs_slots; /* Intel's ready-made top-down figures count only under that leader */
};

/* Such a counter costs the kernel a little for each event, whatever the rate. */
static inline bool event_counts_faults(const struct event *e)
{
	return e->type == PERF_TYPE_SOFTWARE && (e->config[0] == PERF_COUNT_SW_PAGE_FAULTS ||
						 e->config[0] == PERF_COUNT_SW_PAGE_FAULTS_MIN);
}
