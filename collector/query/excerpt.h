/* A bounded part of a large selection, in which every CPU model has its say. */
#pragma once

#include "collector/query/answers.h"

/* The latest samples of some hosts of one model. */
struct excerpt {
	struct selection selection;
	unsigned int hosts;
};

/* Fills excerpts, which will clear them, unless the whole selection has few enough samples. */
int excerpts_choose(const struct question *q, double most_samples, GArray *excerpts,
		    struct error *err);
