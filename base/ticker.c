#include "base/ticker.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/fd.h"

struct ticker {
	tick_fn *fn;
	void *ctx;
	int pause_ms, wake_fd;
	atomic_bool stop;
	pthread_t thread;
};

static void *run(void *ticker)
{
	struct ticker *t = ticker;
	eventfd_t unused;

	for (;; t->pause_ms = t->fn(t->ctx)) {
		if (poll(&(struct pollfd){ t->wake_fd, POLLIN }, 1, t->pause_ms) > 0)
			eventfd_read(t->wake_fd, &unused);
		if (t->stop)
			return NULL;
	}
}

/* Signals are for whoever started it. */
static int spawn(struct ticker *t)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);

	int errnum = pthread_create(&t->thread, NULL, run, t);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return errnum;
}

int ticker_start(const char *name, tick_fn *fn, void *ctx, int first_ms, struct ticker **out,
		 struct error *err)
{
	g_autofree struct ticker *t = g_new(struct ticker, 1);
	AUTO_CLOSE int wake_fd = eventfd(0, EFD_CLOEXEC);

	*t = (struct ticker){ fn, ctx, first_ms, wake_fd };
	if (wake_fd < 0 || (errno = spawn(t)))
		return error_sys(err, "cannot start a thread");
	pthread_setname_np(t->thread, name);
	take_fd(&wake_fd);
	*out = g_steal_pointer(&t);
	return 0;
}

void ticker_wake(struct ticker *t)
{
	eventfd_write(t->wake_fd, 1);
}

void ticker_stop(struct ticker *t)
{
	if (!t)
		return;
	t->stop = true;
	ticker_wake(t);
	pthread_join(t->thread, NULL);
	close(t->wake_fd);
	g_free(t);
}
