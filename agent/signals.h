/* SIGINT, SIGTERM and SIGHUP, delivered on a program's loop. */
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "base/error.h"

struct stop_signals {
	/* typed is true for Ctrl-C, which the terminal sends to a whole group of processes. */
	void (*on_signal)(void *ctx, int number, bool typed);
	void *ctx;

	int fd;
	uv_poll_t poll;
};

/* Blocks the signals, so call it before any thread but a ticker starts, and unblock them in a
 * child. */
int stop_signals_start(struct stop_signals *s, uv_loop_t *loop, struct error *err);
void stop_signals_close(struct stop_signals *s);
