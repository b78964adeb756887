/* Which function of one side is which of the other. */
#pragma once

#include "collector/query/diff/side.h"

struct pair {
	const struct cost *costs[SIDES]; /* never NULL; one may have no row */
	bool unmatched;                  /* nameless, and the other side has another build */
	/* For whoever judges them. */
	struct change change;
	double difference; /* as a share of the whole before */
	bool regression;
};

/* A new array of struct pair, which borrows from the sides. */
GArray *pairs_match(const struct side sides[SIDES]);
/* The later of its rows. */
const struct row *pair_row(const struct pair *p);
