/* A recording is a file of encoded batches, one after another. */
#pragma once

#include "batch/batch.h"

struct recording_entry {
	const struct batch *batch;
	GBytes *encoded;
	double progress; /* the share of the file read so far */
};

/* Borrows entry. A failure ends the reading. */
typedef int recording_fn(void *ctx, const struct recording_entry *entry, struct error *err);

/* What reading had to leave out. */
struct recording_damage {
	unsigned int places;
	struct error first; /* a sentence for a warning, if places > 0 */
};

/* Calls fn for every whole batch, also past damage. Fails if there is none. */
int recording_read(const char *path, recording_fn *fn, void *ctx, struct recording_damage *damage,
		   struct error *err);
