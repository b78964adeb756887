#include "agent/overhead/governor.h"

#include <math.h>

/* Aiming below the budget, and rising only from well below it, keeps the rate from hunting. */
#define AIM 0.8
#define RISE_BELOW 0.6
#define MAX_RISE 2
#define LOWEST_RATE 1

double governor_next_rate(const struct settings *s, unsigned int cpus, double current_rate,
			  double cost_cores)
{
	if (s->budget.amount == 0)
		return s->rate;

	double used = cost_cores / (s->budget.amount * (s->budget.in_cores ? 1 : cpus));
	if (used >= RISE_BELOW && used <= 1)
		return current_rate;
	return fmin(s->rate, fmax(LOWEST_RATE, round(current_rate * fmin(AIM / used, MAX_RISE))));
}
