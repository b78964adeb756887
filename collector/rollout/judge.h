/* Whether a change may go on, by its canaries. docs/push.md has the rules. No system calls. */
#pragma once

#include <jansson.h>

#include "collector/rollout/vitals.h"

/* One host in one stage. */
struct witness {
	const char *cpu_model;
	bool is_canary, restarted, is_silent;
	struct vitals before; /* the rollout */
	struct vitals during; /* the stage; for a canary, under the new settings */
};

enum ruling {
	RULING_UNSURE, /* too little evidence so far */
	RULING_PASSED,
	RULING_FAILED,
};

struct hearing {
	const struct witness *const *witnesses;
	size_t n;
	double max_percent;
	bool is_early; /* the bake is not over, so that only a gross fault counts */
};

/* `why` is set unless it passed. *figures is a new object. */
enum ruling judge_stage(const struct hearing *h, json_t **figures, struct error *why);
