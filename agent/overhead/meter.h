/* What profiling has cost since the last batch. */
#pragma once

#include "agent/counting/totals.h"
#include "agent/overhead/governor.h"
#include "agent/sampler/sampler.h"
#include "batch/batch.h"

struct meter;

/* Borrows both; totals may be NULL. Call as sampling starts: the first batch has all before. */
struct meter *meter_new(const struct sampler *sampler, const struct totals *totals);
/* Takes how many records the feed of process events has had, for each CPU up to the limit. */
void meter_add_records(struct meter *m, const uint32_t *records);
/* So far, without start-up or the features' activity. */
struct costs meter_peek(struct meter *m, int64_t duration_ns, const bool *shed);
/* Adds the overhead records and the sampler's losses to b, and starts afresh. */
struct costs meter_charge(struct meter *m, struct batch *b, const bool *shed);
void meter_free(struct meter *m); /* accepts NULL */
