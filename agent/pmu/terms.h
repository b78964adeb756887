/* What a PMU's folder in sysfs says: where each term goes, and its own events' names. */
#pragma once

#include "agent/pmu/event.h"
#include "base/error.h"

/* Applies one term: event=0x3c, inv, config1=5 or r3c. Fails with -ENOENT for an unknown one. */
int term_apply(const char *folder, const char *term, struct event *e, struct error *err);
/* The same for several, separated by commas. */
int terms_apply(const char *folder, const char *terms, struct event *e, struct error *err);
/* Applies the event that the PMU calls name, in any case. Fails with -ENOENT if there is none. */
int alias_apply(const char *folder, const char *name, struct event *e, struct error *err);
/* Adds copies of the names in a part of the folder: "events" or "format". */
void pmu_list(const char *folder, const char *part, GPtrArray *names);
/* perf's rNNN. */
bool raw_event_parse(const char *name, uint64_t *config);
