/* The workers. Each kind of work has threads and a queue of its own, so none holds up another. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum lane {
	LANE_INGEST,
	LANE_LARGE, /* batches that need much memory */
	LANE_QUERY,
	LANE_METRICS,
	LANE_PUSHES,  /* so that no slow query holds up a rollback */
	LANE_DISK,    /* writing debug files as they come */
	LANE_SYMBOLS, /* reading them */
	LANE_COUNT,
	LANE_NONE = LANE_COUNT, /* too little work for a worker */
};

#define LANES_MAX_UPLOADS 32
/* More than there are cores, since the store commits concurrent batches together. */
#define LANES_INGEST_WORKERS 8
/* For a store that gathers batches: each that waits in it keeps a thread asleep. */
#define LANES_GATHERING_WORKERS 2048

struct job {
	void (*work)(void *ctx);                 /* on a worker */
	void (*done)(void *ctx, bool cancelled); /* in lanes_collect() */
	void *ctx;

	struct lanes *lanes;
	bool cancelled;
};

/* All of these are for one thread at a time. wake_fd is an eventfd, written when a job is done. */
int lanes_start(int wake_fd, bool gathers, struct lanes **out, struct error *err);
/* Fails with -EBUSY if the queue is full, or the lanes are stopped. */
int lanes_push(struct lanes *l, enum lane lane, struct job *job, struct error *err);
void lanes_collect(struct lanes *l);
/* Cancels the jobs that wait, waits for those under way, and collects them all. */
void lanes_stop(struct lanes *l);
void lanes_free(struct lanes *l); /* accepts NULL */
