/* The counters that windows read: the same ones on every CPU, the hardware ones as one group. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "metrics/events.h"
#include "metrics/metric.h"

struct missing_counter {
	const struct event *event;
	char *reason;
};

typedef struct counters {
	GPtrArray *events; /* const struct event, in the order of a window's counts */
	GArray *missing;   /* struct missing_counter */
	GArray *fds;       /* for each CPU in turn, one for each event */
} Counters;

/*
 * Opens as many of wanted as this host can count together, favouring the first.
 * Pinned counters never give way to other users of the PMU.
 */
int counters_open(const GPtrArray *wanted, const GArray *cpus, bool pinned, struct counters **out,
		  struct error *err);
/* Why event is not counted, or NULL if it is. */
const char *counters_why_not(const struct counters *c, const char *event);
const char *counters_why_not_metric(const struct counters *c, const struct metric *metric);
void counters_free(struct counters *c); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Counters, counters_free)
