/* Threads that work through a bounded queue. Thread-safe. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct pool;

struct pool_opts {
	const char *name; /* of its threads */
	unsigned int workers, max_waiting;
	/* Gets each job once. If cancelled, the pool is stopping and the job is to end at once. */
	void (*run)(void *job, bool cancelled);
	unsigned int most_workers; /* it grows to this many while all are busy */
};

int pool_start(const struct pool_opts *opts, struct pool **out, struct error *err);
/* False if the queue is full. */
bool pool_push(struct pool *p, void *job);
/* Cancels the jobs that wait. Push no more after it. */
void pool_cancel(struct pool *p);
/* Does that, and waits for those under way. Accepts NULL. */
void pool_free(struct pool *p);
