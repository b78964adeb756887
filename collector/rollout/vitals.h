/* What batches say of an agent's cost and health, as sums. */
#pragma once

#include "batch/batch.h"
#include "batch/postmark.h"

struct vitals {
	double batches, seconds;
	double capacity, overhead, busy; /* CPU seconds */
	double samples, lost;
	/* Each of these is multiplied by its batch's seconds. */
	double allowed; /* the share of the set rate that the governor left */
	double shed, paused, resident_bytes, memory_is_full;
};

/* One batch. It borrows from it. */
struct beat {
	const char *host, *agent_version;
	int64_t version; /* of the pushed settings */
	bool is_typical; /* it has no start-up in it, and is not from a backlog */
	struct vitals vitals;
};

struct beat beat_of(const struct batch *b, const struct postmark *postmark);
/* What `sum` had counts `kept` times. */
void vitals_add(struct vitals *sum, double kept, const struct vitals *more);

/* These are NAN without batches. */

static inline double vitals_percent(const struct vitals *v)
{
	return 100 * v->overhead / v->capacity;
}

static inline double vitals_load(const struct vitals *v)
{
	return v->busy / v->capacity;
}

static inline double vitals_allowed(const struct vitals *v)
{
	return v->allowed / v->seconds;
}
