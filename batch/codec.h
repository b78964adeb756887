/* Between a batch in memory and its bytes, envelope included. Failures are envelope.h's. */
#pragma once

#include "batch/batch.h"

int batch_encode(const struct batch *b, GBytes **out, struct error *err);
/* Takes any bytes. The batch that it gives has passed batch_validate(). */
int batch_decode(const void *data, size_t len, struct batch **out, struct error *err);
