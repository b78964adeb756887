#include "agent/signals.h"

#include <glib.h>

void stop_signals_start(struct stop_signals *s, uv_loop_t *loop, uv_signal_cb on_signal, void *ctx)
{
	static const int numbers[G_N_ELEMENTS(s->handles)] = { SIGINT, SIGTERM, SIGHUP };

	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
		struct sigaction before;

		uv_signal_init(loop, &s->handles[i]);
		s->handles[i].data = ctx;
		sigaction(numbers[i], NULL, &before);
		/* nohup asks us to outlive the terminal. */
		if (numbers[i] != SIGHUP || before.sa_handler != SIG_IGN)
			uv_signal_start(&s->handles[i], on_signal, numbers[i]);
	}
}

void stop_signals_close(struct stop_signals *s)
{
	for (size_t i = 0; i < G_N_ELEMENTS(s->handles); i++)
		uv_close((uv_handle_t *)&s->handles[i], NULL);
}
