/* How the agent is doing, and that as text. No system calls. */
#pragma once

#include "agent/health/summary.h"
#include "exporter/delivery.h"

struct health {
	const char *engine; /* static */
	int64_t interval_ns;
	int64_t last_sealed_ns; /* monotonic; the start, until there is a batch */
	struct summary sealed;
	struct delivery delivery;
	uint8_t run_id[16]; /* once there is a batch */
	bool is_public;     /* other hosts may ask */
};

/* Whether batches have stopped coming, which a restart might mend. */
bool health_is_stuck(const struct health *h, int64_t now_ns);
/* A new text with a line for each thing that is wrong, or NULL if all is well. */
char *health_complaints(const struct health *h, int64_t now_ns);
/* A new text in Prometheus's exposition format. What is unknown or unset has no series. */
char *health_exposition(const struct health *h, int64_t now_ns);
