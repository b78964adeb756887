/* Profiles the kernels as they take turns, through the same agent, batches and queries as always.
 */
#pragma once

#include <jansson.h>

#include "cli/verify/kernels.h"
#include "settings/settings.h"

struct profile {
	/* On the kernels' CPU, and in the engine's unit: cycles, or nanoseconds for timers. */
	int64_t window;
	double probe;
	double window_ns;
	double interrupts;   /* their share of the time */
	struct truth during; /* the rates that need no hardware counter, over time that has those */
	json_t *report;      /* the caller's to release */
};

int profile_kernels(struct workbench *w, const struct settings *settings, int64_t duration_ns,
		    struct profile *out, struct error *err);
