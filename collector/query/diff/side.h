/* One side of a diff: its rows, and how their time is spread over slices of time and over hosts. */
#pragma once

#include "collector/query/diff/terms.h"
#include "collector/query/diff/watch.h"
#include "collector/query/rows.h"
#include "metrics/compare.h"

/* Of one function, of several, or of the whole side. */
struct cost {
	const struct row *row; /* NULL unless it is one function's */
	double cpu_ns, samples;
	GArray *by_slice, *by_host; /* double; those at the end may be left out */
	bool nameless;
};

struct side {
	struct question question;
	struct watch watch;
	struct slices slices;
	struct rows *rows;
	GHashTable *costs; /* by their rows' identities */
	struct cost whole;
	json_t *builds;       /* each module's name to an object whose keys are its IDs */
	GArray *host_weights; /* double: of those in by_host; empty if they were not read */
};

/* Starts as zeros, but for the question. Clear it either way. */
int side_read(struct side *s, const struct plan *plan, struct error *err);
/* Of a few of its hosts, if it has several. */
int side_read_hosts(struct side *s, const struct plan *plan, struct error *err);
void side_clear(struct side *s);

void cost_add(struct cost *into, const struct cost *from);
void cost_clear(struct cost *c);

/* With the variance from chance and from time. NAN where the basis is unknown. */
struct amount side_amount(const struct side *s, const struct cost *c, const struct terms *t,
			  int which);
/* How much one host's figure differs from the next, beyond chance. */
struct variance side_host_variance(const struct side *s, const struct cost *c, enum basis basis);
