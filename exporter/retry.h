/* What to do after an upload. No system calls. */
#pragma once

#include <stdint.h>

enum outcome {
	OUTCOME_STORED,
	OUTCOME_RETRY,
	OUTCOME_REFUSED, /* this batch will never be accepted, and must not block the rest */
};

/* status is HTTP's, or 0 if no answer came. */
enum outcome retry_outcome(long status);
/* The wait after this many failures in a row. random is uniform in [0, 1). */
uint64_t retry_delay_ms(unsigned int failures, double random);
