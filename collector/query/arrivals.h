/* For `fleet`: which hosts are silent or have a wrong clock, and which batches never came. */
#pragma once

#include "base/clock.h"
#include "collector/query/answers.h"

/* A host that was retired must not be called silent for good. */
#define ARRIVALS_REMEMBERED_NS DAY

bool contact_is_silent(const struct contact *c, int64_t now_ns);
bool contact_is_skewed(const struct contact *c);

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
