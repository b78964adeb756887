/* How the sampler samples, for batches and for people. */
#pragma once

#include "agent/sampler/sampler.h"
#include "batch/batch.h"

/* Call again whenever the sampler may have found a new kind of core, or more CPUs. */
void describe_to_batch(const struct sampler_info *info, struct batch *b);
/* Call as the batch closes: says how each of its counters takes event samples. */
void describe_ways(const struct sampler *sampler, struct batch *b);
/* One line on the engine, why it was taken, and the counters. */
char *describe_in_a_line(const struct sampler_info *info, double rate);
/* Logs whatever is less than was asked for. */
void describe_shortfalls(const struct sampler_info *info, const struct settings *settings);
/* Adds those of the sheet's latencies that the metrics use. It may be NULL. */
void describe_calibration(const struct sampler_info *info, const json_t *sheet, struct batch *b);
