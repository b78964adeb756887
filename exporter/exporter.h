/* Delivers batches to a collector, fresh ones first, and keeps trying. Loop thread only. */
#pragma once

#include <uv.h>

#include "exporter/delivery.h"
#include "exporter/destination.h"

struct exporter;

/* Its strings must outlive the exporter. */
struct exporter_opts {
	const char *state_dir;     /* or NULL */
	uint64_t max_bytes;        /* of batches that wait */
	uint64_t max_memory_bytes; /* of those among them that are not on disk */
	void (*on_drop)(void *ctx, uint64_t batches, uint64_t samples);
	void (*on_change)(void *ctx, const struct delivery *delivery); /* borrows it */
	void (*on_finished)(void *ctx);
	void *ctx;
};

/* Does all that can fail, quickly, and calls nothing back. */
int exporter_open(const struct exporter_opts *opts, struct exporter **out, struct error *err);
/* Starts on what earlier runs left in state_dir. Copies `to`. */
void exporter_start(struct exporter *e, uv_loop_t *loop, const struct destination *to);
/* Sends all that waits there instead. Not after exporter_finish(). */
void exporter_redirect(struct exporter *e, const struct destination *to);
/*
 * Takes a reference. samples is what on_drop reports if the batch is given up, and reports is how
 * many of those came from on_drop.
 */
void exporter_send(struct exporter *e, const struct batch_id *id, GBytes *batch, uint64_t samples,
		   uint64_t reports);
/* Gives what waits a few seconds more, then calls on_finished and leaves the loop. */
void exporter_finish(struct exporter *e);

/* Once the loop has ended: logs what still waits. Fails if state_dir could not keep it all. */
int exporter_sum_up(const struct exporter *e, struct error *err);
/* Before exporter_start(), or after the loop has ended. Accepts NULL. */
void exporter_free(struct exporter *e);
