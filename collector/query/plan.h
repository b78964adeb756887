/* What a report's parameters ask for. */
#pragma once

#include "collector/query/answers.h"
#include "collector/query/figures.h"

struct plan {
	GPtrArray *keys;   /* as in `by`, each once */
	GPtrArray *labels; /* those of the keys that are labels; NULL-terminated */
	struct grouping grouping;
	enum grain grain;
	const char *function; /* the only one wanted, or NULL */
	const char *sort;
	int64_t limit; /* 0: all */
};

int plan_read(const struct question *q, struct plan *plan, struct error *err);
bool plan_has_key(const struct plan *plan, const char *key);
void plan_clear(struct plan *plan);
#define AUTO_PLAN __attribute__((cleanup(plan_clear)))
