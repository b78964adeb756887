/* Columns of numbers, compressed into one value. Reading past a column's end gives 0. */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "proto/store.pb-c.h"

#define MAX_COLUMNS 32

/* For writing. Starts as all zeros. */
struct column_draft {
	struct vector integers[MAX_COLUMNS], reals[MAX_COLUMNS];
};

static inline void columns_put(struct column_draft *d, int column, uint64_t value)
{
	VECTOR_ADD(&d->integers[column], uint64_t, value);
}

void columns_put_reals(struct column_draft *d, int column, const double *values, size_t n);
/* Leaves the draft empty. */
GBytes *columns_pack(struct column_draft *d);

typedef Saccade__Columns Columns;

/* The size of the first of several values that lie end to end; 0 if it is damaged. */
size_t columns_measure(const void *data, size_t len);
/* NULL if the bytes are damaged. */
Columns *columns_unpack(const void *data, size_t len);
void columns_free(Columns *c); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Columns, columns_free)

static inline size_t columns_length(const Columns *c, int column)
{
	return (size_t)column < c->n_columns ? c->columns[column]->n_integers : 0;
}

static inline uint64_t columns_get(const Columns *c, int column, size_t row)
{
	return row < columns_length(c, column) ? c->columns[column]->integers[row] : 0;
}

/* Where n reals start at that row; NULL if there are fewer. */
static inline const double *columns_get_reals(const Columns *c, int column, size_t row, size_t n)
{
	return (size_t)column < c->n_columns && row + n <= c->columns[column]->n_reals
		       ? c->columns[column]->reals + row
		       : NULL;
}

static inline double columns_get_real(const Columns *c, int column, size_t row)
{
	return columns_get_reals(c, column, row, 1) ? c->columns[column]->reals[row] : 0;
}
