#include "exporter/retry.h"

#include <math.h>

#define FIRST_DELAY_MS 500
#define MAX_DELAY_MS 8000

enum outcome retry_outcome(long status)
{
	if (status >= 200 && status < 300)
		return OUTCOME_STORED;
	/* Other answers are about the collector or the way to it, which someone can mend. */
	return status == 400 || status == 413 || status == 422 ? OUTCOME_REFUSED : OUTCOME_RETRY;
}

uint64_t retry_delay_ms(unsigned int failures, double random)
{
	double ceiling = fmin(MAX_DELAY_MS, FIRST_DELAY_MS * exp2(failures - 1));

	/* Jitter keeps a fleet from coming back all at once. */
	return (uint64_t)(ceiling * (0.25 + 0.75 * random));
}
