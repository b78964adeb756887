/* Gathers a selection's cells into the rows that a plan asks for. */
#pragma once

#include "collector/query/places.h"
#include "collector/query/plan.h"

struct row {
	int64_t time_ns;
	json_t *json; /* starts with just its keys */
	char *identity;
	struct row_sums sums;
	GArray *exact;  /* see exact_add() */
	double self_ns; /* of an inclusive row: the time in which it was the innermost */
	struct places function_places, leaf_places;
	uint64_t last_cell;

	/* For whoever sorts them. */
	double rank;
	const char *rank_text;
};

typedef struct rows {
	GPtrArray *all; /* struct row */
	struct menu *menu;
	struct row_sums selected, whole; /* the selection, and what any focus keeps of it */
} Rows;

int rows_gather(const struct question *q, const struct plan *plan, struct rows **out,
		struct error *err);
/* A new array: the names of the fields that a row starts with. */
json_t *rows_keys(const struct plan *plan);
void rows_free(struct rows *rows); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rows, rows_free)
