/* All the metrics that a host knows, by name. */
#pragma once

#include "metrics/metric.h"

typedef struct library Library;

/* Starts with the metrics that are the same on every CPU. */
struct library *library_new(void);
/* Takes m. It hides an earlier one of its name. */
void library_add(struct library *l, struct metric *m);
/* Likewise, but borrows it. */
void library_borrow(struct library *l, const struct metric *m);

/* The definition for this kind of core; failing that, one for another kind; or NULL. */
const struct metric *library_find(const struct library *l, const char *name, const char *pmu);
/* Every name once, in the order of definition. */
const GPtrArray *library_names(const struct library *l);
/*
 * Adds to names, once each, the metric or the metrics of the group that is called word, in any
 * case. Fails with -EINVAL and the nearest name.
 */
int library_select(const struct library *l, const char *word, GPtrArray *names, struct error *err);

void library_free(struct library *l); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Library, library_free)
