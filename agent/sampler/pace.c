#include "agent/sampler/pace.h"

#include <math.h>

/*
 * The kernel's own events overflow this much more often than they are picked. That is cheap, and
 * lets BPF follow a fall in their rate at once.
 */
#define CALLS_PER_SAMPLE 8
/* Waking the agent costs as much as hundreds of calls, or a few interrupts. */
#define STORM_OVER_USUAL_CALLS 16
#define STORM_OVER_USUAL_INTERRUPTS 4
#define EVIDENCE 16
#define REDRAW_SAMPLES 64
#define PATIENCE_SECONDS 2
#define STILL_COMING 2 /* mean gaps between overflows */

#define JITTER 0.25
/* A window with more events than a period could never be valid. */
#define LEAST_INTERRUPT_PERIOD 1000
#define MOST_PERIOD 1.5e9 /* with jitter, within half of a 32-bit counter */
/* As for the pair: QEMU loses an overflow that falls within an instruction. */
#define INTERRUPT_STEP 16

/* The samples that a sudden storm gets each time it grows e-fold, beyond the allowance. */
static double headroom(const struct pace *p)
{
	return 2 + p->rate / 8;
}

static double overflows_per_sample(const struct pace *p)
{
	return p->interrupts ? 1 : CALLS_PER_SAMPLE;
}

void pace_limit(const struct pace *p, struct tap *t)
{
	double level = ldexp(headroom(p), TAP_LEVEL_BITS);

	t->memory_us = (uint64_t)(1e6 * headroom(p) / p->rate);
	/* An interrupt that is not picked is wasted, so there the period keeps to the allowance. */
	t->knee = (uint64_t)(p->interrupts ? 1.5 * level : level);
	t->storm = (uint64_t)(level * (p->interrupts ? STORM_OVER_USUAL_INTERRUPTS
						     : STORM_OVER_USUAL_CALLS * CALLS_PER_SAMPLE));
}

uint64_t pace_fuse(const struct pace *p)
{
	return (uint64_t)(64 + 4 * p->rate);
}

static double wanted_overflows(const struct pace *p)
{
	return p->rate * overflows_per_sample(p) * p->seconds;
}

/*
 * A new period is blind to its first events. In a pause between bursts those would be all of a
 * quiet function's, so it waits for a burst, unless the pause has lasted, and has paid for the
 * last.
 */
bool pace_is_due(const struct pace *p, const struct tap *t)
{
	double each = overflows_per_sample(p), patience = PATIENCE_SECONDS * p->rate;
	double seen = (double)t->overflows / each, wanted = wanted_overflows(p) / each;

	/* Every event overflows already. */
	if (t->period == 1 && seen <= wanted)
		return false;
	if (wanted >= fmax(EVIDENCE, patience) && seen + p->debt < wanted / 2)
		return true;
	return p->silence * p->rate * each < STILL_COMING &&
	       seen >= fmax(fmin(wanted + EVIDENCE, REDRAW_SAMPLES), patience);
}

static void set_period(struct pace *p, double period)
{
	p->period = fmin(fmax(period, p->interrupts ? LEAST_INTERRUPT_PERIOD : 1), MOST_PERIOD);
}

void pace_guess(struct pace *p, double events_per_second)
{
	set_period(p, events_per_second / p->rate / overflows_per_sample(p));
}

void pace_follow(struct pace *p, double events)
{
	set_period(p, events / fmax(wanted_overflows(p), 1));
}

/* Only as far as the storm has shown itself, so that a short one does not leave a long period. */
void pace_brace(struct pace *p, const struct tap *t)
{
	double usual = ldexp(headroom(p) * overflows_per_sample(p), TAP_LEVEL_BITS);

	set_period(p, (double)t->period * fmax((double)t->load / usual, 1));
}

/* It shares no factor with a workload's rhythm, unless that is a multiple of it. */
static uint64_t prime_from(uint64_t n)
{
	for (uint64_t divisor = 2; divisor * divisor <= n; divisor++) {
		if (n % divisor == 0) {
			n++;
			divisor = 1;
		}
	}
	return n;
}

void pace_apply(struct pace *p, struct tap *t, double random)
{
	double drawn = p->period * (1 + JITTER * (2 * random - 1));
	uint64_t period = p->interrupts
				  ? INTERRUPT_STEP * prime_from((uint64_t)(drawn / INTERRUPT_STEP))
				  : prime_from((uint64_t)llround(drawn) | 1);

	double fewer = (double)t->period / (double)period;

	t->load = (uint64_t)((double)t->load * fewer);
	t->level = (uint64_t)((double)t->level * fewer);
	p->debt = fmax(0, p->debt + ((double)t->overflows - wanted_overflows(p)) /
					    overflows_per_sample(p));
	t->period = period;
	t->interrupt_period = p->interrupts ? period : 0;
	t->overflows = t->late = t->trouble = 0;
	p->seconds = 0;
}

bool pace_is_faithless(const struct tap *t, double events)
{
	double due = events / (double)t->period, seen = (double)t->overflows;

	return t->interrupt_period && !t->trouble && due >= EVIDENCE / 2.0 &&
	       (seen < due / 2 || (double)t->late > seen / 4);
}
