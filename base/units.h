/* Quantities as people type and read them. Parsers fail with -EINVAL. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* A short text that needs no freeing. */
struct words {
	char text[48];
};

struct unit {
	const char *name; /* "" allows a bare number */
	double scale;
};

/*
 * A plain decimal number, then one of units (ended by a NULL name), with or without a space.
 * example goes into messages. which may be NULL.
 */
int parse_quantity(const char *text, const struct unit *units, const char *example, double *value,
		   const struct unit **which, struct error *err);
/* "100us", "50 µs", "1.5s", "1h30m". */
int parse_duration(const char *text, int64_t *ns, struct error *err);
/* "64MiB", "1.5 GB". */
int parse_bytes(const char *text, double *bytes, struct error *err);
int parse_integer(const char *text, int64_t min, int64_t max, int64_t *out, struct error *err);
/* "now", an age such as "15m", a date, or RFC 3339. Without a zone, the time is local. */
int parse_time(const char *text, int64_t now_ns, int64_t *unix_ns, struct error *err);

struct words format_duration(double ns);
/* RFC 3339, in UTC. */
struct words format_time(int64_t unix_ns);
/* Two or three significant digits, with an exponent only at the extremes. */
struct words format_number(double value);
