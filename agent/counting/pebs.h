/* Intel's timed PEBS: what to ask of the kernel, and what its samples add up to. */
#pragma once

#include <jansson.h>

#include "agent/pmu/feed.h"
#include "agent/pmu/perf.h"

/* Of one event's samples. Starts as all zeros. */
struct latency_sum {
	uint64_t samples;
	double events, cycles; /* that they stand for */
	uint16_t least, most;
};

struct perf_event_attr pebs_attr(const struct event *e, uint64_t rate);
/* Empties the feed into sums, a table from an event's ID to its sum. Returns the samples lost. */
uint64_t pebs_drain(const struct feed *f, GHashTable *sums);
void latency_sum_add(struct latency_sum *into, const struct latency_sum *more);
/* A new object, as struct latency_sources has it for `live`. */
json_t *latency_sum_json(const struct latency_sum *sum);
