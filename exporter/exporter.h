/* Delivers batches to a collector, in order, and keeps trying. Loop thread only. */
#pragma once

#include <uv.h>

#include "base/error.h"
#include "exporter/delivery.h"

struct exporter;

struct exporter_opts {
	const char *url;
	const char *state_dir; /* or NULL */
	size_t max_bytes;      /* of batches that wait */
	void (*on_drop)(void *ctx, uint64_t samples);
	void (*on_change)(void *ctx, const struct delivery *delivery); /* borrows it */
	void (*on_finished)(void *ctx);
	void *ctx;
};

/* Also starts on what an earlier run left in state_dir. */
int exporter_open(const struct exporter_opts *opts, uv_loop_t *loop, struct exporter **out,
		  struct error *err);
/* Takes a reference. samples is what on_drop reports if the batch is given up. */
void exporter_send(struct exporter *e, GBytes *batch, uint64_t samples);
/* Gives what waits a few seconds more, then leaves the loop and calls on_finished. */
void exporter_finish(struct exporter *e);

/* These two come after the loop has ended. */

/* Puts what still waits in state_dir; without one, logs the loss. */
int exporter_save(struct exporter *e, struct error *err);
void exporter_free(struct exporter *e); /* accepts NULL */
