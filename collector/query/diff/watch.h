/* When, and on which hosts, a selection was being profiled. */
#pragma once

#include "collector/query/answers.h"

struct watch {
	GArray *spans;
	GHashTable *hosts; /* a name to the nanoseconds in which it was watched, as a double */
	int64_t since_ns, until_ns; /* from the first span to the last */
	double wall_ns;             /* in which any host was watched */
	double host_ns;             /* summed over hosts */
	double missing_batches;
	/* Retention took some batches. The one span is then the range, and no host is known. */
	bool expired;
};

/* Equal steps of time, of which only those that were watched are listed. */
struct slices {
	int64_t step_ns;
	GHashTable *numbers; /* a step's start over step_ns to its place in sizes, plus one */
	GArray *sizes;       /* double: the time watched, over all hosts */
};

/* Clear it either way. */
int watch_read(const struct question *q, struct watch *w, struct error *err);
void watch_clear(struct watch *w);
#define AUTO_WATCH __attribute__((cleanup(watch_clear)))
/* A host's share of host_ns; 0 for one that is not there. */
double watch_weight(const struct watch *w, const char *host);

/* The longest steps that still make about a dozen parts. */
void slices_choose(const struct watch *w, struct slices *s);
/* Adds an empty one for a time that was not watched. */
guint slices_find(struct slices *s, int64_t time_ns);
void slices_clear(struct slices *s);
