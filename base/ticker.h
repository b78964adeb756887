/* A thread that does one thing again and again, with a pause between. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

typedef struct ticker Ticker;

/* Gives the milliseconds to pause for, or -1 to pause until it is woken. */
typedef int tick_fn(void *ctx);

/* The first call comes after first_ms, which may be -1 too. name has 15 bytes at most. */
int ticker_start(const char *name, tick_fn *fn, void *ctx, int first_ms, struct ticker **out,
		 struct error *err);
/* Ends the pause, or the next one. From any thread. */
void ticker_wake(struct ticker *t);
/* Waits for the call under way. Accepts NULL. */
void ticker_stop(struct ticker *t);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ticker, ticker_stop)
