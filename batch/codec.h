/* Between a batch in memory and its bytes, envelope included. Failures are envelope.h's. */
#pragma once

#include "batch/batch.h"

#define BATCH_MAX_MEMORY_BYTES (192 << 20)

int batch_encode(const struct batch *b, GBytes **out, struct error *err);
/* Takes any bytes. The batch that it gives has passed batch_validate(). */
int batch_decode(const void *data, size_t len, struct batch **out, struct error *err);
/* Also fails, with -ENOBUFS, if decoding and then storing it could take more than max_bytes. */
int batch_decode_within(const void *data, size_t len, size_t max_bytes, struct batch **out,
			struct error *err);
