#include "exporter/retry.h"

#include <glib.h>
#include <math.h>

/* After an outage, a stall and the longest wait must leave time to send the backlog in 15 s. */
#define FIRST_DELAY_MS 500
#define MAX_DELAY_MS 4000
#define USUAL_PATIENCE_MS 5000
#define MAX_PATIENCE_MS 20000
#define STALLS_TO_A_LONG_TRY 4
#define MAX_ASKED_S 300
#define PACE_MS 40

bool retry_is_foreign(const char *body)
{
	return *body && *body != '{';
}

enum outcome retry_outcome(long status, const char *body)
{
	if (status == 429 || status == 503)
		return OUTCOME_BUSY;
	/* A login page says 200 to every batch, and a TLS port that gets plain text says 400. */
	if (retry_is_foreign(body))
		return OUTCOME_RETRY;
	if (status == 200)
		return OUTCOME_STORED;
	/* Other answers are about the collector or the way to it, which someone can mend. */
	return status == 400 || status == 413 || status == 422 ? OUTCOME_REFUSED : OUTCOME_RETRY;
}

bool retry_moves_on(long status, const char *body)
{
	enum outcome outcome = retry_outcome(status, body);

	return outcome == OUTCOME_RETRY || outcome == OUTCOME_BUSY;
}

uint64_t retry_delay_ms(unsigned int failures, int64_t asked_s, double random)
{
	double ceiling = fmin(MAX_DELAY_MS, FIRST_DELAY_MS * exp2(failures - 1));
	double asked_ms = 1000.0 * (double)CLAMP(asked_s, 0, MAX_ASKED_S);

	/* Jitter keeps a fleet from coming back all at once. */
	return (uint64_t)fmax(ceiling * (0.25 + 0.75 * random), asked_ms * (1 + 0.25 * random));
}

uint64_t retry_pace_ms(double random)
{
	return (uint64_t)(PACE_MS * (0.5 + random));
}

uint64_t retry_patience_ms(unsigned int stalls, uint64_t took_ms)
{
	/* Mostly a connection is dead, but a slow name server or collector must get through too. */
	if (stalls % STALLS_TO_A_LONG_TRY == STALLS_TO_A_LONG_TRY - 1)
		return MAX_PATIENCE_MS;
	return CLAMP(2 * took_ms, USUAL_PATIENCE_MS, MAX_PATIENCE_MS);
}
