/* The way into a store, for a collector's uploads and for a recording alike. */
#pragma once

#include "collector/store/store.h"

/*
 * b has passed batch_validate(). Fails with -ESTALE or -EDQUOT if the store will never take it,
 * and has counted that; after any other failure it may come again.
 */
int ingest(struct store *store, const struct batch *b, struct receipt receipt, bool *duplicate,
	   struct error *err);
/*
 * A new array with each stack's function. Work in the kernel is charged to the user function that
 * asked for it, if there is one.
 */
uint32_t *ingest_functions(const struct batch *b);
