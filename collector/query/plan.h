/* What a report's parameters ask for. */
#pragma once

#include "collector/query/answers.h"
#include "collector/query/figure.h"

/* Sorts by the count of the event that is the weight. */
#define WEIGHT_COLUMN "weight"

struct row;

/* Sees what each row is made of. With one, steps make no rows of their own. */
struct onlooker {
	void (*on_cell)(void *ctx, const struct row *row, const struct cell *cell); /* NULL: all */
	/* May be NULL. It also sees the functions that the plan leaves out, without a row. */
	void (*on_function)(void *ctx, const struct row *row, const struct function_name *f,
			    bool named);
	void *ctx;
};

struct plan {
	GPtrArray *keys;   /* as in `by`, each once */
	GPtrArray *labels; /* those of the keys that are labels; NULL-terminated */
	struct grouping grouping;
	struct cut cut;
	enum estimator estimator; /* ESTIMATORS: the better one */
	const char *function;     /* the only one wanted, or NULL */
	const char *focus;        /* the one that all stacks must pass through, or NULL */
	const char *weight;       /* the event to count in each row, or NULL */
	const char *sort;
	int64_t limit;                   /* 0: all */
	const struct onlooker *onlooker; /* or NULL */
};

int plan_read(const struct question *q, struct plan *plan, struct error *err);
bool plan_has_key(const struct plan *plan, const char *key);
void plan_clear(struct plan *plan);
#define AUTO_PLAN __attribute__((cleanup(plan_clear)))
