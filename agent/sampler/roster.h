/* One engine's stations, as CPUs come and go, and the kinds of core that they are on. */
#pragma once

#include "agent/sampler/station.h"

struct roster {
	const struct catalog *catalog;
	const struct programs *programs;
	struct kind *kinds;    /* by the catalog's types; without a schedule until one is online */
	GPtrArray *ready;      /* those of them that are calibrated */
	GPtrArray *stations;   /* by CPU; NULL where there is none */
	struct kind **kind_of; /* by CPU, also after its station has gone */
};

/* Borrows both. */
void roster_init(struct roster *r, const struct catalog *catalog, const struct programs *programs);
/* How many of the CPUs have no station. */
guint roster_lacking(const struct roster *r, const GArray *cpus);
/* Opens one for each of those, and adds its CPU to `opened` unless that is NULL. Goes on past a
 * failure. */
int roster_open(struct roster *r, const GArray *cpus, GArray *opened, struct error *err);
/* Fails unless every event that the user named is counted on some kind of core. */
int roster_check_events(const struct roster *r, struct error *err);
/* Readies the kinds that are new. Where that fails, it closes their stations. */
int roster_calibrate(struct roster *r, struct error *err);
void roster_shed_faults(struct roster *r, bool shed, double rate);
void roster_recalibrate(struct roster *r, double rate);
/* Closes each station for which step returns false. */
void roster_each(struct roster *r, bool (*step)(struct station *s, double rate), double rate);
/* Returns how many periods of cycles were left unfinished, in all. */
double roster_close(struct roster *r);
void roster_clear(struct roster *r); /* accepts one that is all zero */
