/* Samples the retirement latencies of some events, for each of a scope's rows. */
#pragma once

#include "agent/counting/pebs.h"
#include "agent/counting/scope.h"
#include "agent/pmu/catalog.h"

/* How often stopwatch_drain() must run. */
#define STOPWATCH_DRAIN_MS 100

struct stopwatch;

/* Borrows all three. events has their names. One that cannot be sampled only gets its reason. */
struct stopwatch *stopwatch_open(const struct catalog *c, const struct scope *scope,
				 const GPtrArray *events);
/* Why it is not sampled, or NULL. */
const char *stopwatch_why_not(const struct stopwatch *s, guint event);
void stopwatch_drain(struct stopwatch *s);
/* Ends a lap, and begins the next. */
void stopwatch_lap(struct stopwatch *s);
/* A new object, as struct latency_sources has it for `live`: of the last lap, or of all. */
json_t *stopwatch_json(const struct stopwatch *s, guint row, bool of_all);
uint64_t stopwatch_lost(const struct stopwatch *s);
void stopwatch_free(struct stopwatch *s); /* accepts NULL */
