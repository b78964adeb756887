/* One row's metric by one estimator, and what that figure is worth. */
#pragma once

#include "collector/query/sums.h"

enum estimator {
	BY_WINDOWS,
	BY_EVENTS,
	ESTIMATORS,
};
extern const char *const estimator_names[ESTIMATORS + 1];

/* What a row stands for, which decides its windows and when they blur it. */
enum grain {
	GRAIN_FUNCTION,
	GRAIN_LEAF,
	GRAIN_MODULE,
	GRAIN_LABELS,
};

/* How a report cuts its samples into rows. */
struct cut {
	enum grain grain;
	bool inclusive;  /* a sample is in the row of each of its frames */
	bool by_callers; /* a window does not know whether the callers stayed the same */
};

/* Whether its rows use only their kept windows, or all the valid ones. */
static inline bool cut_keeps_windows(struct cut cut)
{
	return cut.grain <= GRAIN_LEAF && !cut.inclusive;
}

struct figure {
	enum estimator estimator;
	struct estimate estimate;
	bool known, blurred;
	bool exact;                    /* from events that have no skid */
	const struct formula *formula; /* one of those behind it; NULL if no host counts it */
	unsigned int formulas;         /* that gave a value */
	double coverage;               /* the share of the row's time that it speaks for */
};

struct figure figure_of(const struct row_sums *sums, const struct column *metric, struct cut cut,
			enum estimator estimator);
/* A new string, for a figure that is not known. */
char *figure_why_null(const struct figure *f, const struct row_sums *sums,
		      const struct column *metric, struct cut cut);
/* Whether the part has a say in the figure. */
bool figure_uses(const struct figure *f, const struct column *metric, const struct part *part);
