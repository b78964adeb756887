/* The rate that a budget allows. */
#pragma once

#include "settings/settings.h"

/* cost_cores is what the last interval cost, at current_rate. */
double governor_next_rate(const struct settings *s, unsigned int cpus, double current_rate,
			  double cost_cores);
