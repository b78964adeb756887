/* For `fleet`: which hosts are silent or have a wrong clock, and which batches never came. */
#pragma once

#include "collector/query/answers.h"

typedef struct arrivals Arrivals;

int arrivals_read(const struct question *q, struct arrivals **out, struct error *err);
/*
 * A new object with a host's fields. `unreported` is what its runs that send no postmarks seem to
 * have lost.
 */
json_t *arrivals_of_host(struct arrivals *a, const char *host, double unreported);
/* A new array of the hosts that were not asked for, and yet are worth a look. */
json_t *arrivals_of_others(struct arrivals *a);
void arrivals_free(struct arrivals *a);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arrivals, arrivals_free)
