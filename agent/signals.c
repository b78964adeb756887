#include "agent/signals.h"

#include <sys/signalfd.h>

#include "base/fd.h"

static void on_readable(uv_poll_t *poll, int status, int events)
{
	const struct stop_signals *s = poll->data;
	struct signalfd_siginfo info;

	if (read(s->fd, &info, sizeof(info)) == sizeof(info))
		s->on_signal(s->ctx, (int)info.ssi_signo,
			     info.ssi_signo == SIGINT && info.ssi_code == SI_KERNEL);
}

/* libuv's own signal handles do not say who sent a signal. */
int stop_signals_start(struct stop_signals *s, uv_loop_t *loop, struct error *err)
{
	struct sigaction hangup;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	/* nohup asks us to outlive the terminal. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&set, SIGHUP);
	s->fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (s->fd < 0)
		return error_sys(err, "listen for signals");
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	uv_poll_init(loop, &s->poll, s->fd);
	s->poll.data = s;
	uv_poll_start(&s->poll, UV_READABLE, on_readable);
	return 0;
}

void stop_signals_close(struct stop_signals *s)
{
	uv_close((uv_handle_t *)&s->poll, NULL);
	close_fd(&s->fd);
}
