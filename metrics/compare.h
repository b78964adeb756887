/* Whether a cost has changed between two sides. docs/diff.md explains the method. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "metrics/estimate.h"

/* Of a logarithm, and so relative. Its degrees of freedom say how well it is itself known. */
struct variance {
	double value, df;
};

struct variance variance_add(struct variance a, struct variance b);
/* How many equal parts these sizes are worth. */
double effective_parts(const double *sizes, size_t n);
/* Of sum(costs) / sum(sizes), from how the parts differ. df is 0 if they cannot tell. */
struct variance variance_of_parts(const double *costs, const double *sizes, size_t n);
/* The same, without the parts that were nearly idle. */
struct variance variance_of_busy_parts(const double *costs, const double *sizes, size_t n);

/* One side's cost, in whatever it is compared by. */
struct amount {
	double value, samples;
	double grain; /* what one sample would add to the value */
	struct variance variance;
};

enum trend {
	TREND_INCONCLUSIVE,
	TREND_UNCHANGED,
	TREND_MORE,
	TREND_LESS,
};

struct standard {
	double threshold; /* the least change that matters; 0.05 is 5% */
	size_t tests;     /* that must all hold together */
};

struct change {
	enum trend trend;
	bool tested; /* or else only `value` is set */
	/* after / before - 1. From nothing, value and high are infinite. */
	double value, low, high;
};

/* It depends on the sum alone, so it may choose what to test without biasing the tests. */
bool compare_can_test(double samples_before, double samples_after);
struct change compare(const struct amount *before, const struct amount *after, struct standard s);

enum cause {
	CAUSE_UNKNOWN,
	CAUSE_WORK,
	CAUSE_STALLS,
};

/* Whether a rise in time, such as 0.5, is mostly from more instructions or from slower ones. */
enum cause compare_cause(double rise, struct estimate ipc_before, struct estimate ipc_after);
