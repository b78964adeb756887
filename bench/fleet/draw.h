/* Makes the batch that a host's agent could have made, by a random draw from the stock. */
#pragma once

#include "bench/fleet/frames.h"
#include "bench/fleet/layout.h"

struct drawer {
	const struct stock *stock;
	const struct layout *layout;
	struct frames *frames;
};

/* It has no identity yet, and borrows from the stock and the layout. For one thread at a time. */
struct batch *draw_batch(const struct drawer *d, const struct host *h, int64_t start_unix_ns);
