/* A row's exact totals, which agents count beside their samples. */
#pragma once

#include "collector/query/sums.h"

/* Adds a cell that is exact to *sums, which starts as NULL. */
void exact_add(GArray **sums, const struct cell *cell);
/* A new object, or NULL if sums is. sampled is the same row's, and metrics the menu's columns. */
json_t *exact_json(const GArray *sums, const struct row_sums *sampled, const struct menu *menu,
		   const GArray *metrics);
