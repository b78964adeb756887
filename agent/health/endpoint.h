/*
 * Serves /metrics and /healthz. It has a thread of its own, so that it can report a loop that is
 * stuck, and that thread sleeps while nobody is connected.
 */
#pragma once

#include "agent/health/health.h"

struct endpoint;

/*
 * Takes the listening socket, also on failure, and copies health. The thread inherits the caller's
 * signal mask.
 */
int endpoint_start(int listen_fd, const struct health *health, struct endpoint **out,
		   struct error *err);
/* Copies health. Waits for no client, only for another copy. Accepts a NULL endpoint. */
void endpoint_publish(struct endpoint *e, const struct health *health);
void endpoint_stop(struct endpoint *e); /* accepts NULL */
