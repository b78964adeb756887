/* Debug files on this machine, for a recording. */
#pragma once

#include "collector/names/index.h"
#include "collector/store/store.h"

typedef struct local_symbols LocalSymbols;

/* Lists the files under paths, which is NULL-terminated. Fails if a named one is of no use. */
int local_symbols_open(const char *const *paths, struct local_symbols **out, struct error *err);
/* Reads those that match a module in the stores, which end with NULL, and says if none does. */
int local_symbols_match(struct local_symbols *l, struct store *const *stores, struct error *err);
/* An index_source's find(). */
GBytes *local_symbols_find(void *l, const char *id);
void local_symbols_free(struct local_symbols *l);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LocalSymbols, local_symbols_free)
