/* Limits on how often something may happen: a steady rate, and a burst above it. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "base/clock.h"

struct rate {
	int64_t every_ns, burst;
};

/* *full_ns, at first 0, is when the whole burst will be there again. */
bool rate_take(struct rate rate, int64_t *full_ns, int64_t now_ns);

/* One such limit for each key. It remembers only keys that are short of their burst. Thread-safe.
 */
typedef struct limiter Limiter;

/* The burst is what ten seconds allow. */
struct limiter *limiter_new(int per_second);
int limiter_per_second(const struct limiter *l);
bool limiter_take(struct limiter *l, const char *key, int64_t now_ns);
void limiter_free(struct limiter *l);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Limiter, limiter_free)
