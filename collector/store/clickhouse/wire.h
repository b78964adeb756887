/* ClickHouse's RowBinary format, and literals for its SQL. No system calls. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/array.h"

_Static_assert(G_BYTE_ORDER == G_LITTLE_ENDIAN, "RowBinary's numbers are copied as they are");

/* These append to a vector of bytes. */

static inline void wire_bytes(struct vector *to, const void *data, size_t len)
{
	if (len)
		memcpy(vector_extend(to, len, 1), data, len);
}

#define WIRE(to, type, value) wire_bytes(to, &(type){ value }, sizeof(type))

/* Comes before an array's items. */
static inline void wire_count(struct vector *to, size_t n)
{
	for (; n >= 0x80; n >>= 7)
		WIRE(to, uint8_t, (uint8_t)(n | 0x80));
	WIRE(to, uint8_t, (uint8_t)n);
}

static inline void wire_array(struct vector *to, const void *items, size_t n, size_t size)
{
	wire_count(to, n);
	wire_bytes(to, items, n * size);
}

/* types has a letter for each value: i for int64_t or uint64_t, d for double, s for a string. */
void wire_put(struct vector *to, const char *types, ...);

#define WIRE_MAX_FIELDS 32

/* One field of an answer's row, whose type is one of wire_put()'s, or A for an array of i or d. */
struct field {
	union {
		int64_t i;
		uint64_t u;
		double d;
	};
	union {
		const char *s; /* has a NUL after it */
		const uint64_t *integers;
		const double *reals;
	};
	size_t len; /* bytes of a string, or items */
};

/* Gives the row's size, or 0 if it is not all there. Strings and arrays are copied to scratch. */
size_t wire_read_row(const uint8_t *data, size_t len, const char *types, struct field *out,
		     struct vector *scratch);

/* The rest give new strings of SQL. */

/* Any bytes as a string. Only letters and digits stand for themselves. */
char *sql_quote(const char *text);
/* For IN, from a vector of uint64_t. A server parses one long string far faster than a list. */
char *sql_numbers(const struct vector *numbers);
/* Likewise, from strings. */
char *sql_texts(const GPtrArray *texts);
