/* Holds the agent to its budget and its memory limit, and writes both into the batches. */
#pragma once

#include "agent/builder.h"
#include "agent/overhead/meter.h"

struct steward;

/* Borrows all four; totals may be NULL. Starts sampling at a rate that the budget is likely to
 * allow. */
struct steward *steward_new(const struct settings *settings, struct sampler *sampler,
			    struct totals *totals, const struct namers *namers);
struct meter *steward_meter(const struct steward *s);
bool steward_sheds(const struct steward *s, enum feature feature);
size_t steward_batch_bytes(const struct steward *s);

/* Gives a new batch the ceilings, and the steps that were taken since the last one closed. */
void steward_open(struct steward *s, struct batch *b);
/* Call after each turn of samples. Returns whether the batch, of this age, should close now. */
bool steward_check(struct steward *s, struct batch *b, int64_t age_ns);
/* Bills a batch that has its duration, and governs the next by it. */
void steward_close(struct steward *s, struct batch *b);
void steward_free(struct steward *s); /* accepts NULL */
