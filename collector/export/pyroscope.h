/* A batch as requests to Pyroscope's push API, within the limits that it has by default. */
#pragma once

#include "collector/export/reading.h"

/* Its rate limit lets 2 MB through at once, before compression. A request has less than twice this.
 */
#define PYROSCOPE_PROFILE_BYTES (900 << 10)

/* Takes a request with one profile. Requests that are laid end to end make one. */
typedef void pyroscope_fn(void *ctx, GBytes *request, size_t unpacked_bytes);

void pyroscope_pack(struct reading *r, pyroscope_fn *fn, void *ctx);
