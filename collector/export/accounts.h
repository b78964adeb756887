/*
 * Running totals by service and function, of which a bounded and stable few are shown by name.
 * Each amount ends in exactly one series, and no series ever falls. No locks or system calls.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The service, and each service's function, that stands for those without a place. */
#define ACCOUNTS_REST "[other]"

struct accounts;

struct accounts_opts {
	unsigned int services, functions; /* places; the second in each service */
};

struct entry {
	const char *service, *function;
	bool pinned;           /* the function needs no place */
	const double *amounts; /* the first is CPU seconds, which win places */
	size_t n;
	bool is_slight; /* too little to be worth remembering, unless the function is already */
};

/* Amounts past a series's n are zero. `used` has a bit for each that its service has ever had. */
typedef void series_fn(void *ctx, const struct entry *series, uint64_t used);
#define ACCOUNTS_MAX_AMOUNTS 64

struct accounts *accounts_new(struct accounts_opts opts);
void accounts_add(struct accounts *a, const struct entry *e, int64_t now_ns);
/*
 * Gives out places, and lists the series by name. With from_zero, a series that was never listed is
 * zero, and has its amounts the next time: a reader of increases would otherwise miss them.
 */
void accounts_list(struct accounts *a, int64_t now_ns, bool from_zero, series_fn *fn, void *ctx);
void accounts_free(struct accounts *a);
