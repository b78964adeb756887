/*
 * The fleet's uploads. Hosts take turns, evenly spread over the interval. Batches that are already
 * due go out in time order as fast as the collector takes them, and the others when they end.
 */
#pragma once

#include <jansson.h>

#include "bench/fleet/draw.h"

struct traffic;

/* The first batch ends at since_unix_ns, or just after. */
struct traffic *traffic_start(const struct drawer *d, const char *url, int64_t since_unix_ns);
/* Totals since the start, with the uploads' latencies since the last call. */
json_t *traffic_state(struct traffic *t);
/* Waits for the uploads that have begun, frees t, and gives its last state. */
json_t *traffic_stop(struct traffic *t);
