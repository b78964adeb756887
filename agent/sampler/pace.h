/* The period that keeps a tap to its share of the allowance. No system calls. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/tap.h"

struct pace {
	bool interrupts; /* or else the kernel counts it, and an overflow is only a call */
	double rate;     /* its share, in samples a second */
	double period;   /* before jitter */
	double seconds;  /* that it has run since the period was set; of busy time, if it interrupts
			  */
	double silence;  /* the seconds since its last overflow */
	double debt; /* the overflows that earlier periods made beyond the allowance, in samples'
			worth */
};

/* Sets t's limits for the rate. */
void pace_limit(const struct pace *p, struct tap *t);
/* How many interrupts the counter may make before the agent has to look again. */
uint64_t pace_fuse(const struct pace *p);
/* Whether enough has happened to judge the period by. */
bool pace_is_due(const struct pace *p, const struct tap *t);

/* Each of these changes p->period. */
void pace_guess(struct pace *p, double events_per_second);
void pace_follow(struct pace *p, double events);
void pace_brace(struct pace *p, const struct tap *t);

/* Gives t a period near p's, and starts both afresh. random is from 0 to 1. */
void pace_apply(struct pace *p, struct tap *t, double random);
/* Whether the PMU's interrupts are too late or too few to say where these events happened. */
bool pace_is_faithless(const struct tap *t, double events);
