/* The metrics that reports show. */
#pragma once

#include <stdbool.h>

/* scale * numerator / denominator, over totals from the same windows. */
struct metric {
	const char *name;
	const char *numerator;
	const char *denominator; /* NULL: time, in nanoseconds */
	double scale;
	bool standard; /* counted by default, and in every report */
};

extern const struct metric builtin_metrics[]; /* ends with a NULL name */

const struct metric *metric_find(const char *name);
/* A new NULL-terminated array of the built-in names, which it borrows. */
const char **metric_names(void);
/* The rate of an event that no built-in metric shows. The caller frees the name. */
struct metric metric_rate_of(const char *event);
