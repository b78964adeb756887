/* What a diff's parameters ask for. */
#pragma once

#include "collector/query/answers.h"

enum {
	BEFORE,
	AFTER,
	SIDES
};
extern const char *const side_names[SIDES];

enum basis {
	PER_TIME,
	PER_SHARE,
	PER_REQUEST,
};
extern const char *const basis_names[];

struct terms {
	struct selection selections[SIDES];
	json_t *labels[SIDES]; /* arrays of each side's own matchers, as typed */
	double work[SIDES];
	enum basis basis;
	bool by_labels;
	double threshold;
};

/* Fails with -EINVAL; clear the terms either way. */
int terms_read(const struct question *q, struct terms *t, struct error *err);
void terms_clear(struct terms *t);
