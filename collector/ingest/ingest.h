/* The way into a store, for a collector's uploads and for a recording alike. */
#pragma once

#include "collector/store/store.h"

/* b has passed batch_validate(). */
int ingest(struct store *store, const struct batch *b, size_t wire_bytes, int64_t now_ns,
	   bool *duplicate, struct error *err);
