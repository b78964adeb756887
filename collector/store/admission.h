/* The grounds on which every engine refuses a new batch. For one thread at a time. */
#pragma once

#include "collector/store/store.h"

/* A new table of what each host has added in this hour. Empty it when the hour ends. */
GHashTable *spending_new(void);
struct quota *spending_of(GHashTable *spending, const char *host);
/* With a sign of -1, takes it back. */
void spending_add(GHashTable *spending, const char *host, struct quota added, int sign);

/* Fails as a store's add does, and then describes the batch as a drop. */
int admission_check(const struct batch *b, int64_t detail_since_ns, const struct quota *spent,
		    const struct quota *most, struct drop *refusal, struct error *err);
