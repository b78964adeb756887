/*
 * A batch's sightings as rows of the table `slices`: one for each minute, label set and group, with
 * the sightings in arrays. The same batch always gives the same rows under the same keys, so a
 * second copy replaces the first. No system calls.
 */
#pragma once

#include "collector/store/clickhouse/wire.h"
#include "collector/store/observations.h"

#define SLICES_MAX_BYTES (256 << 20)

/* A sighting's `quantity` says which one its weight is of, or is this. */
#define QUANTITY_OF_SAMPLE 255

/* These numbers are part of the store's format. */
enum slice_flag {
	SLICE_IN_KERNEL = 1,
	SLICE_CUT = 2,
	SLICE_UNWATCHED = 4,
	SLICE_VERDICT = 8, /* times the verdict */
};

struct slicing {
	const struct batch *batch;
	const struct observations *seen;
	uint64_t key;
	const uint64_t *functions, *counter_sets; /* the store's ids */
};

/* Starts as all zeros. */
struct ch_slices {
	struct vector rows;
	struct vector starts;     /* size_t: where each row is, and so its kept_ns */
	struct vector label_sets; /* uint64_t: a hash of each */
	GPtrArray *services;      /* the batch's strings, each once */
};

/* Fails with -EMSGSIZE. Clear the slices either way. */
int ch_slices_make(const struct slicing *from, struct ch_slices *out, struct error *err);
void ch_slices_set_kept(struct ch_slices *s, int64_t kept_ns);
void ch_slices_clear(struct ch_slices *s);
