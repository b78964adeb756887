/* A diff's result, and what its reader should know of it, in words. */
#pragma once

#include "collector/query/diff/judge.h"

/* Adds "result", any "reason", and "notes" to an answer that has its sides. */
int add_conclusion(const struct side sides[SIDES], const struct terms *t, const struct plan *plan,
		   const struct judgement *j, json_t *answer, struct error *err);
