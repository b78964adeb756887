/* What profiling has cost since the last batch. */
#pragma once

#include "agent/sampler/sampler.h"
#include "batch/batch.h"

struct meter;

/* Borrows the sampler. */
struct meter *meter_new(const struct sampler *sampler);
/*
 * Adds the overhead records and the sampler's losses to b. Returns their time, without the
 * agent's start-up, which the first batch reports but which no lower rate would save.
 */
int64_t meter_charge(struct meter *m, struct batch *b);
void meter_free(struct meter *m); /* accepts NULL */
