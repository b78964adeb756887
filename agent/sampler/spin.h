/* Spinning on the clock under a trigger, to see windows from the inside. */
#pragma once

#include "agent/sampler/station.h"

/* The calling thread must be held to the station's CPU. out stays empty if arming fails. */
int spin_under_windows(struct station *s, guint group, int64_t window, struct spin *out,
		       struct error *err);
