#include "metrics/blur.h"

#include <math.h>

#define MIN_ISOLATION 0.7
/* Neighbours with less of the time than this cannot be told from none. */
#define NEGLIGIBLE 0.01
#define MAX_FOREIGN_WINDOWS 0.05

bool function_is_blurred(uint64_t kept, uint64_t valid, double share)
{
	double crossed = (double)(valid - kept);

	if (isnan(share))
		return crossed > 0;
	if (1 - share < NEGLIGIBLE && crossed < NEGLIGIBLE * (double)valid)
		return false;

	/*
	 * This is (kept - share) / (1 - share): one minus the crossings seen over those that chance
	 * alone would give. Half a crossing on each side keeps a few lucky windows from passing.
	 */
	double by_chance = (double)valid * (1 - share);
	return 1 - (crossed + 0.5) / (by_chance + 0.5) < MIN_ISOLATION;
}

bool module_is_blurred(uint64_t opened_elsewhere, uint64_t valid)
{
	return (double)opened_elsewhere > MAX_FOREIGN_WINDOWS * (double)valid;
}
