/*
 * Keeps each batch until it is delivered or counted as dropped: in the spool, or else in memory.
 * The disk is left to the pool. Loop thread only.
 */
#pragma once

#include <uv.h>

#include "exporter/backlog.h"
#include "exporter/delivery.h"

struct keeper;

struct keeper_opts {
	const char *state_dir; /* or NULL */
	uint64_t max_bytes, max_memory_bytes;
	void (*on_drop)(void *ctx, uint64_t batches, uint64_t samples);
	/* After each trip to the disk. The bytes of a parcel that is on disk last only for this
	 * call. */
	void (*on_ready)(void *ctx);
	void *ctx;
};

/* Claims the folder, and calls nothing back. */
int keeper_open(const struct keeper_opts *opts, struct keeper **out, struct error *err);
/* Takes up what earlier runs left. Its work keeps the loop alive until all is on disk. */
void keeper_start(struct keeper *k, uv_loop_t *loop);

/* Takes a reference. For samples and reports, see struct parcel. */
void keeper_add(struct keeper *k, const struct batch_id *id, GBytes *bytes, uint64_t samples,
		uint64_t reports);
/* Has the parcel's bytes there for a later on_ready, unless it has to be dropped. */
void keeper_fetch(struct keeper *k, struct parcel *p);
/* The collector has the parcel, and the drops of its postmark. */
void keeper_release(struct keeper *k, struct parcel *p, const struct postmark *postmark);
void keeper_drop(struct keeper *k, struct parcel *p, enum drop_reason reason, const char *why);

/* Parcels enter and leave it only through the calls above. */
struct backlog *keeper_backlog(struct keeper *k);
const struct ledger *keeper_ledger(const struct keeper *k);
/* Fills in what waits, and what was dropped. */
void keeper_describe(const struct keeper *k, struct delivery *d);

/* These two come after the loop has ended. */

/* Logs what is kept and what is lost. Fails if the spool should have kept more. */
int keeper_sum_up(const struct keeper *k, struct error *err);
void keeper_free(struct keeper *k); /* accepts NULL */
