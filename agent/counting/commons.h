/*
 * Counters of one event on one CPU, which all of Saccade's processes on a host share. Each has a
 * socket with an abstract name. Whoever holds the counter holds that too, and hands both to the
 * next who asks. So no process is in charge, and all of it goes with the last one.
 */
#pragma once

#include "agent/pmu/event.h"
#include "base/error.h"

struct commons;

/* Takes the privileges for BPF. Starts a thread, which answers the others. */
int commons_open(struct commons **out, struct error *err);
/*
 * Gives a descriptor for perf_read_count(), which c keeps; the same one for the same question,
 * until its CPU has been offline. Fails as perf_event_open does.
 */
int commons_take(struct commons *c, const struct event *e, int cpu, int *fd, struct error *err);
/* Why some counter could not be shared, and is this process's own; or NULL. */
const char *commons_why_alone(const struct commons *c);
void commons_free(struct commons *c); /* accepts NULL */
