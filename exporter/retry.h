/* What to do after an upload, and when. No system calls. random is uniform in [0, 1). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum outcome {
	OUTCOME_STORED,
	OUTCOME_RETRY,
	OUTCOME_BUSY,    /* the same, and says nothing about this batch */
	OUTCOME_REFUSED, /* this batch will never be accepted, and must not block the rest */
};

/* status is HTTP's, or 0 if no answer came. The start of the body is enough. */
enum outcome retry_outcome(long status, const char *body);
/* Whether the next try should go to another collector, if there is one. */
bool retry_moves_on(long status, const char *body);
/* Whether an answer cannot be the collector's, which is JSON. A proxy may leave the body out. */
bool retry_is_foreign(const char *body);
/* The wait after this many failures in a row. asked_s is the answer's Retry-After, or 0. */
uint64_t retry_delay_ms(unsigned int failures, int64_t asked_s, double random);
/* From the start of one upload to that of the next, if that one is not fresh. */
uint64_t retry_pace_ms(double random);
/* How long an upload may stand still, after so many that did and a last good one this long. */
uint64_t retry_patience_ms(unsigned int stalls, uint64_t took_ms);
