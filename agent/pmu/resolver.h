/* From an event as people write it to what one kind of core counts. It opens nothing. */
#pragma once

#include "agent/pmu/cores.h"
#include "agent/pmu/event.h"
#include "base/error.h"

struct resolver;

/* Borrows both. listed holds struct listed_event, and a later one hides an earlier. */
struct resolver *resolver_new(const struct core_type *type, const GPtrArray *listed);
/*
 * The resolver keeps the event, and gives the same one for the same name. Fails with:
 *   -ENOENT, -EINVAL  for an unknown name or a malformed one;
 *   -EXDEV            for an event that no window of a core can count;
 *   -ENODEV           for one that this kind of core lacks.
 */
int resolver_find(struct resolver *r, const char *text, const struct event **out,
		  struct error *err);
void resolver_free(struct resolver *r);
