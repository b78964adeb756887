#include "agent/counting/commons.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "agent/counting/handover.h"
#include "agent/pmu/perf.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/lock.h"

/* Holders that are all stopped, as by Ctrl-Z, never answer. */
#define PATIENCE_NS (2 * SECOND)

struct holding {
	int counter;
	int socket; /* -1 if it is not shared */
};

struct commons {
	int ticket, poll_fd, stop_fd;
	const char *why_alone;
	pthread_mutex_t lock; /* for the tables, and for closing what they hold */
	GHashTable *by_name, *by_socket;
};

static void holding_free(void *holding)
{
	close_fd(&((struct holding *)holding)->counter);
	close_fd(&((struct holding *)holding)->socket);
	g_free(holding);
}

static void commons_clear(void *commons)
{
	struct commons *c = commons;

	g_hash_table_unref(c->by_socket);
	g_hash_table_unref(c->by_name);
	close_fd(&c->ticket);
	close_fd(&c->poll_fd);
	close_fd(&c->stop_fd);
	pthread_mutex_destroy(&c->lock);
}

/* Copies, so that no stranger's message is handled under the lock. */
static struct holding copy_holding(struct commons *c, int socket)
{
	LOCKED(&c->lock);
	const struct holding *h = g_hash_table_lookup(c->by_socket, GINT_TO_POINTER(socket));

	return (struct holding){ h ? fcntl(h->counter, F_DUPFD_CLOEXEC, 0) : -1,
				 h ? fcntl(h->socket, F_DUPFD_CLOEXEC, 0) : -1 };
}

static void answer(struct commons *c, int socket)
{
	struct holding h = copy_holding(c, socket);
	int asked[HANDOVER_FDS];

	if (handover_receive(h.socket, asked) == 0) {
		handover_send(asked[0], c->ticket, (int[]){ h.counter, h.socket });
		close_fd(&asked[0]);
		close_fd(&asked[1]);
	}
	close_fd(&h.counter);
	close_fd(&h.socket);
}

/* Nobody waits for it to end: closing a descriptor that a stranger sent can take any time. */
static void *serve(void *commons)
{
	struct commons *c = commons;
	struct epoll_event event = { .data.fd = -1 };

	while (event.data.fd != c->stop_fd)
		if (epoll_wait(c->poll_fd, &event, 1, -1) == 1 && event.data.fd != c->stop_fd)
			answer(c, event.data.fd);
	g_atomic_rc_box_release_full(c, commons_clear);
	return NULL;
}

static int watch(const struct commons *c, int fd)
{
	return epoll_ctl(c->poll_fd, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ EPOLLIN, { .fd = fd } });
}

static int start_serving(struct commons *c)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errno = pthread_create(&thread, NULL, serve, g_atomic_rc_box_acquire(c));
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (errno == 0)
		return pthread_detach(thread);
	g_atomic_rc_box_release(c);
	return -1;
}

int commons_open(struct commons **out, struct error *err)
{
	struct commons *c = g_atomic_rc_box_new(struct commons);

	*c = (struct commons){
		.poll_fd = epoll_create1(EPOLL_CLOEXEC),
		.stop_fd = eventfd(0, EFD_CLOEXEC),
		.by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, holding_free),
		.by_socket = g_hash_table_new(NULL, NULL),
	};
	pthread_mutex_init(&c->lock, NULL);
	c->ticket = handover_ticket();
	if (c->ticket < 0 || watch(c, c->stop_fd) < 0 || start_serving(c) < 0) {
		int rc = error_sys(err, "%s",
				   c->ticket < 0 ? "load a BPF program" : "share counters");

		commons_free(c);
		return rc;
	}
	*out = c;
	return 0;
}

/* Gives a counter and its socket, or the socket alone to the first who asks. Returns why not. */
static const char *join(const struct commons *c, const char *name, struct holding *out)
{
	for (int64_t until_ns = monotonic_ns() + PATIENCE_NS; monotonic_ns() < until_ns;
	     g_usleep(1000)) {
		if ((out->socket = handover_listen(name)) >= 0)
			return NULL;
		if (errno != EADDRINUSE)
			return "this process may not open a Unix socket";

		AUTO_CLOSE int reply = handover_ask(name, c->ticket);
		int wait_ms = (int)(MAX(until_ns - monotonic_ns(), 0) / MS), given[HANDOVER_FDS];

		if (reply < 0 || poll(&(struct pollfd){ reply, POLLIN }, 1, wait_ms) != 1)
			continue;

		int rc = handover_receive(reply, given);

		if (rc == -EPERM)
			return "a process without the privileges for BPF has taken their name";
		if (rc == 0) {
			*out = (struct holding){ given[0], given[1] };
			return NULL;
		}
	}
	return "the processes that hold them do not answer";
}

/* The others hold the socket open, so closing it does not end the watch. */
static void forget(struct commons *c, const char *name)
{
	LOCKED(&c->lock);
	const struct holding *h = g_hash_table_lookup(c->by_name, name);

	epoll_ctl(c->poll_fd, EPOLL_CTL_DEL, h->socket, NULL);
	g_hash_table_remove(c->by_socket, GINT_TO_POINTER(h->socket));
	g_hash_table_remove(c->by_name, name);
}

static void keep(struct commons *c, const char *name, struct holding *h)
{
	LOCKED(&c->lock);

	g_hash_table_insert(c->by_name, g_strdup(name), h);
	if (h->socket >= 0 && watch(c, h->socket) == 0)
		g_hash_table_insert(c->by_socket, GINT_TO_POINTER(h->socket), h);
}

int commons_take(struct commons *c, const struct event *e, int cpu, int *fd, struct error *err)
{
	g_autofree char *name = g_strdup_printf(
		"saccade/counter.1/%d/%x/%" PRIx64 "/%" PRIx64 "/%" PRIx64 "/%d%d", cpu, e->type,
		e->config[0], e->config[1], e->config[2], e->exclude_user, e->exclude_kernel);
	struct holding *h = g_hash_table_lookup(c->by_name, name);

	if (h && perf_is_alive(h->counter)) {
		*fd = h->counter;
		return 0;
	}
	if (h)
		forget(c, name);
	h = g_new(struct holding, 1);
	*h = (struct holding){ -1, -1 };
	if (!c->why_alone)
		c->why_alone = join(c, name, h);
	/* Its other holders find that out at their next reading. */
	if (h->counter >= 0 && !perf_is_alive(h->counter)) {
		close_fd(&h->counter);
		close_fd(&h->socket);
	}
	if (h->counter < 0)
		h->counter = perf_open_for(perf_attr_of(e), (struct perf_place){ -1, cpu });
	if ((*fd = h->counter) < 0) {
		int rc = perf_error(err, e->name, cpu);

		holding_free(h);
		return rc;
	}
	keep(c, name, h);
	return 0;
}

const char *commons_why_alone(const struct commons *c)
{
	return c->why_alone;
}

void commons_free(struct commons *c)
{
	if (!c)
		return;
	pthread_mutex_lock(&c->lock);
	g_hash_table_remove_all(c->by_socket);
	g_hash_table_remove_all(c->by_name);
	pthread_mutex_unlock(&c->lock);
	eventfd_write(c->stop_fd, 1);
	g_atomic_rc_box_release_full(c, commons_clear);
}
