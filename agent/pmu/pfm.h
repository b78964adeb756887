/* Events as libpfm4 names them. It is started at the first call, which must not race another. */
#pragma once

#include "agent/pmu/event.h"
#include "base/error.h"

/* Fails with -ENOENT for a name that it does not know, and -EXDEV for one that is no core's. */
int pfm_apply(const char *name, struct event *e, struct error *err);
/* Adds copies of this CPU's names, as EVENT.UMASK. */
void pfm_list(GPtrArray *names);
