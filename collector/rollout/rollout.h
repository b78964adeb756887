/* The version that is baking, from stage to stage. No system calls. */
#pragma once

#include "collector/rollout/members.h"
#include "collector/rollout/versions.h"

struct rollout {
	struct versions *versions;
	struct members *members;
	int64_t stage_ns; /* when the stage began, on the steady clock */
	int64_t point_ns; /* and the next point of the plot */
	struct vitals point_of_canaries, point_of_others;
};

/* Starts to watch the baking version's stage: when it is pushed, and anew after a restart. */
void rollout_begin(struct rollout *r, struct instant now);
/* Marks the canaries that another collector has chosen, if any, and no other hosts. */
void rollout_follow(struct rollout *r);
/* The rest do nothing while no version is baking. */
void rollout_take(struct rollout *r, struct member *m, const struct beat *beat);
/* Returns whether some host is to run other settings now. */
bool rollout_tick(struct rollout *r, struct instant now);
void rollout_end(struct rollout *r, enum fate fate, const char *reason, struct instant now);
