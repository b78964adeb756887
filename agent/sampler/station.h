/* The sampling of one CPU: its trigger, its counters, and whose turn it is. */
#pragma once

#include "agent/pmu/counters.h"
#include "agent/sampler/jitter.h"
#include "agent/sampler/kind.h"
#include "agent/sampler/programs.h"
#include "agent/sampler/taps.h"
#include "agent/sampler/trigger.h"

typedef struct station {
	const struct programs *programs;
	const struct kind *kind;
	int cpu;
	volatile struct cpu_state *state;
	struct trigger trigger;
	struct counters *counters;
	struct taps *taps;

	guint turn;    /* the group that samples count */
	int connected; /* the group that the programs read, or -1 */
	struct jitter jitter;
	double ns_per_unit;
	bool started;
	/* The programs' counts: at which to draw anew, and as they were last seen. */
	uint64_t due_closes, seen_closes;
	struct cpu_speed seen_speed;
} Station;

/* Borrows both. It takes no samples yet. */
int station_open(const struct programs *programs, const struct kind *kind, int cpu,
		 struct station **out, struct error *err);

/* These return false if the trigger has failed; the station is then good only for freeing. */

/* Starts sampling, or goes on with a new period. */
bool station_arm(struct station *s, double rate);
/* The same, unless it is sampling already. */
bool station_start(struct station *s, double rate);
/* When it is due, draws a new period and gives the next group its turn. */
bool station_maintain(struct station *s, double rate);
/* Sets the pair apart again, and gives taps new periods, where the programs have asked. */
bool station_repair(struct station *s, double rate);

/* Goes back to sampling after calibration. */
bool station_resume(struct station *s, double rate);
/* Or falls silent after it, until it is armed. */
void station_rest(struct station *s);
/* For calibration: counts this group. */
void station_count(struct station *s, guint group);
/* Likewise, and runs the trigger at this cadence without taking samples. */
bool station_lend(struct station *s, guint group, struct cadence c);

/* The part of a period of cycles that has run since the last sample. */
double station_unfinished(const struct station *s);
void station_free(struct station *s); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Station, station_free)
