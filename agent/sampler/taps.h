/* One CPU's event sampling: a tap on each counter that can sample, live in its group's turn. */
#pragma once

#include "agent/pmu/counters.h"
#include "agent/sampler/kind.h"

struct taps;

/* Borrows all three. No tap is live yet. */
struct taps *taps_new(const struct kind *kind, const struct counters *counters,
		      volatile struct cpu_state *state);
/* Call around a change of group: the first before the programs count it, the second after. */
void taps_leave(struct taps *t, guint next_group);
void taps_enter(struct taps *t, guint group);
/* Shares event_rate among the live taps, and arms those that are new or in trouble. */
void taps_mend(struct taps *t, double event_rate);
/* The same, and gives each a new period if that is due. */
void taps_tune(struct taps *t, double event_rate);
/* What a sample of this event would stand for now; 0 if it has no armed tap. */
double taps_weight(const struct taps *t, const struct event *event);
void taps_free(struct taps *t); /* accepts NULL */
