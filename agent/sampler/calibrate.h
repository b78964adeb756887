/* Proving that a kind of core's periods alternate, and measuring its probe effects and window. */
#pragma once

#include "agent/sampler/station.h"

struct calibration {
	struct kind *kind;
	const GPtrArray *stations; /* by CPU, with NULLs */
	const struct settings *settings;
	struct station *used; /* the result: it must be told to resume or to rest */
};

/* Every group's probe effect, and then the window. Fails with -EXDEV if no such core is allowed. */
int calibrate_first(struct calibration *c, struct error *err);
/* The group that has waited longest, once more. A failure leaves the earlier figures in force. */
void calibrate_again(struct calibration *c);
