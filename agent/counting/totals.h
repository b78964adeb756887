/* Exact totals for each service, as the agent sends them. */
#pragma once

#include "agent/builder.h"

struct totals;

/* Since it was opened. */
struct totals_cost {
	uint64_t switches, time_ns;
	unsigned int fault_counters; /* that it has open now */
};

/* Borrows the catalog and the pods, which may be NULL, and counts nothing yet. */
int totals_open(const struct catalog *c, struct pods *pods, struct totals **out, struct error *err);
/* Opens a sampler, whose groups then leave room for the totals' counters. t may be NULL. */
int totals_open_sampler(struct totals *t, const struct sampler_opts *opts, struct sampler **out,
			struct error *err);
/* Starts counting, or stops and lets go of the counters. A failure to start is logged. */
void totals_switch(struct totals *t, bool on);
/* Call between batches too, lest new cgroups fill the programs' ring. */
void totals_tend(struct totals *t);
/* Adds what has been counted since the last call to the builder's batch, which is b. */
void totals_charge(struct totals *t, struct processes *processes, struct builder *builder,
		   struct batch *b);
struct totals_cost totals_cost(const struct totals *t);
uint64_t totals_map_bytes(const struct totals *t);
void totals_free(struct totals *t); /* accepts NULL */
