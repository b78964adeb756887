/* What alerts need to know of the fleet, in a bounded number of series. Thread-safe. */
#pragma once

#include "collector/store/store.h"

struct census;

struct census *census_new(void);
/* now_ns is monotonic. */
void census_add(struct census *c, const struct batch *b, int64_t now_ns);
/* The store knows which hosts have gone silent, also since before a restart. */
void census_describe(struct census *c, struct store *store, int64_t now_ns, GString *out);
void census_free(struct census *c);
