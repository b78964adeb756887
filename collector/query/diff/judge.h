/* What has changed between two sides, and whether that is a regression. */
#pragma once

#include "collector/query/diff/pairs.h"

struct judgement {
	GArray *pairs; /* regressions first, and then the largest changes */
	size_t tests;
	struct change whole;
	bool regression;
	bool decided;   /* the data was enough to show something */
	bool mix_moved; /* some function's share has changed */
};

/*
 * 0 for the same hosts on both sides, whose differences then cancel; otherwise what the variance
 * between single hosts adds to that of a change.
 */
double host_mismatch(const struct side sides[SIDES]);
/* With one function named, only it can be a regression. Free the pairs. */
struct judgement judge(const struct side sides[SIDES], const struct terms *t, bool one_function);
