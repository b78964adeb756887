/* Profiles the kernels as they take turns, through the same agent, batches and queries as always.
 */
#pragma once

#include <jansson.h>

#include "cli/verify/kernels.h"
#include "collector/store/store.h"
#include "settings/settings.h"

struct profile_opts {
	const struct settings *settings;
	enum order order;
	int64_t duration_ns;
};

struct profile {
	/* On the kernels' CPU, and in the engine's unit: cycles, or else nanoseconds. */
	bool by_cycles;
	int64_t window;
	double probe;
	double window_ns;
	double overhead;     /* the share of the time that went to interrupts and stacks */
	struct truth during; /* the rates that need no hardware counter, over time that has those */
};

/* Adds the samples to the store. */
int profile_kernels(struct workbench *w, const struct profile_opts *opts, struct store *store,
		    struct profile *out, struct error *err);
/* A report of the store by function, with one parameter. */
int profile_report(struct store *store, const char *name, const char *value, json_t **out,
		   struct error *err);
