/* How far a profile is from the truth. No system calls. */
#pragma once

#include <jansson.h>

#include "cli/verify/kernels.h"

#define VERIFY_TOLERANCE 0.05
/* For event samples, and for whatever is said of short calls. */
#define VERIFY_LOOSE_TOLERANCE 0.1

enum trial {
	TRIAL_WINDOWS, /* every figure must be there, and right */
	TRIAL_EVENTS,  /* none may be wrong, and some must be sharp enough to tell */
	TRIAL_BLUR,    /* none may be wrong without being marked as blurred */
};

/* The truth lies between the two. */
struct bounds {
	struct truth before, after;
	double slowdown[KERNELS]; /* of a turn in short calls, as a factor; or 0 */
};

/*
 * A new object with "kernels", "worst_error" and "ok", for a report by one estimator. docs/api.md
 * has what each trial adds.
 */
json_t *verify_judge(enum trial trial, const json_t *report, const struct bounds *truth);
/* The row of a kernel, or NULL. */
const json_t *verify_row(const json_t *report, int kernel);
