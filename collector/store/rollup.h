/* Which roll-ups there are, when to make them, and which can answer a query. No system calls. */
#pragma once

#include "collector/store/store.h"

/* The numbers of both are part of the store's format. */
enum shape {
	SHAPE_SERVICES,
	SHAPE_HOSTS,
	SHAPE_FUNCTIONS,
	SHAPES,
};

enum level {
	LEVEL_RAW = -1,
	LEVEL_PART, /* of a minute; it goes once it is in one */
	LEVEL_MINUTE,
	LEVEL_TEN_MINUTES,
	LEVEL_HOUR,
	LEVELS,
};

extern const int64_t level_period_ns[LEVELS];

/* Without its labels, which shape_has_label() tells. */
struct grouping shape_grouping(enum shape shape);
bool shape_has_label(enum shape shape, const char *name);
/* A new object, with those of the labels that the shape has. */
json_t *shape_labels(enum shape shape, json_t *labels);
bool shape_can_select(enum shape shape, const struct selection *sel);
/* The smallest that gives the same cells as the samples would, or SHAPES. */
enum shape shape_for(const struct selection *sel, const struct grouping *by);

/* Whole periods of a level, or any time of LEVEL_RAW. */
struct stretch {
	enum level level;
	int64_t since_ns, until_ns;
};

#define MAX_STRETCHES (2 * LEVELS + 1)

/* Covers the range with the longest periods that fit it and the step. Returns how many. */
size_t rollup_cover(int64_t since_ns, int64_t until_ns, int64_t step_ns,
		    struct stretch out[MAX_STRETCHES]);

/* What waits to be rolled up into one period. */
struct unrolled {
	enum level level;
	int64_t period_ns;
	int64_t oldest_age_ns, newest_age_ns;
	int64_t sources;
};

bool rollup_is_due(const struct unrolled *u, const struct tending *t);
