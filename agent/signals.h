/* The signals that ask a program to end, delivered on its loop. */
#pragma once

#include <uv.h>

struct stop_signals {
	uv_signal_t handles[3];
};

/* Each handle's data is ctx. */
void stop_signals_start(struct stop_signals *s, uv_loop_t *loop, uv_signal_cb on_signal, void *ctx);
void stop_signals_close(struct stop_signals *s);
