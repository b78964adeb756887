/* Each function's counters, for Prometheus. Thread-safe. */
#pragma once

#include "collector/export/accounts.h"
#include "collector/export/reading.h"

struct functions;

/* Borrows pins, the NULL-terminated names of the functions that need no place. */
struct functions *functions_new(struct accounts_opts places, const char *const *pins);
void functions_add(struct functions *f, struct reading *r, int64_t now_ns);
/* See accounts_list() for from_zero. */
void functions_describe(struct functions *f, int64_t now_ns, bool from_zero, GString *out);
void functions_free(struct functions *f);
