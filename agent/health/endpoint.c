#include "agent/health/endpoint.h"

#include <microhttpd.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"

#define MAX_CONNECTIONS 16
#define CONNECTION_BYTES ((size_t)16 << 10)
/* The library's own timeout starts again with each byte, so a client could drip for ever. */
#define CONNECTION_LIFE_NS (5 * SECOND)
/* Serving is charged to the budget, so a flood of requests must not cost the host its profile. */
#define REST_MS 10
#define PLAIN_TEXT "text/plain; charset=utf-8"
#define PROMETHEUS_TEXT "text/plain; version=0.0.4; charset=utf-8"

struct visit {
	struct MHD_Connection *connection; /* NULL if the place is free */
	int64_t deadline_ns;
};

struct endpoint {
	GThread *thread;
	int stop_fd;
	GMutex lock;
	struct health health; /* under the lock */

	/* The thread's. */
	struct MHD_Daemon *daemon;
	struct visit visits[MAX_CONNECTIONS];
	bool someone_left;
};

void endpoint_publish(struct endpoint *e, const struct health *health)
{
	if (!e)
		return;
	g_mutex_lock(&e->lock);
	e->health = *health;
	g_mutex_unlock(&e->lock);
}

static enum MHD_Result reply(struct MHD_Connection *connection, unsigned int status,
			     const char *type, const char *body)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(strlen(body), (void *)body, MHD_RESPMEM_MUST_COPY);

	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, "Content-Type", type);
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	MHD_add_response_header(response, "Connection", "close");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, "Allow", "GET, HEAD");

	enum MHD_Result result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result on_request(void *endpoint, struct MHD_Connection *connection,
				  const char *path, const char *method, const char *version,
				  const char *data, size_t *len, void **state)
{
	struct endpoint *e = endpoint;
	bool wants_metrics = strcmp(path, "/metrics") == 0;
	bool wants_life = strcmp(path, "/livez") == 0;

	if (!wants_metrics && !wants_life && strcmp(path, "/healthz") != 0)
		return reply(connection, MHD_HTTP_NOT_FOUND, PLAIN_TEXT,
			     "the agent has /metrics, /healthz and /livez\n");
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, PLAIN_TEXT, "use GET\n");
	g_mutex_lock(&e->lock);

	struct health health = e->health;
	g_mutex_unlock(&e->lock);

	if (wants_life && !health_is_stuck(&health, monotonic_ns()))
		return reply(connection, MHD_HTTP_OK, PLAIN_TEXT, "ok\n");

	g_autofree char *text = wants_metrics ? health_exposition(&health, monotonic_ns())
					      : health_complaints(&health, monotonic_ns());
	if (wants_metrics)
		return reply(connection, MHD_HTTP_OK, PROMETHEUS_TEXT, text);
	return reply(connection, text ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK, PLAIN_TEXT,
		     text ? text : "ok\n");
}

static void on_connection(void *endpoint, struct MHD_Connection *connection, void **unused,
			  enum MHD_ConnectionNotificationCode code)
{
	struct endpoint *e = endpoint;
	bool came = code == MHD_CONNECTION_NOTIFY_STARTED;

	e->someone_left |= !came;
	for (struct visit *v = e->visits; v < e->visits + MAX_CONNECTIONS; v++) {
		if (v->connection == (came ? NULL : connection)) {
			*v = (struct visit){ came ? connection : NULL,
					     monotonic_ns() + CONNECTION_LIFE_NS };
			return;
		}
	}
}

/* Returns the time to the next deadline, or -1 if there is none. */
static int end_overdue_visits(struct endpoint *e)
{
	int64_t now_ns = monotonic_ns(), wait_ns = INT64_MAX;

	for (const struct visit *v = e->visits; v < e->visits + MAX_CONNECTIONS; v++) {
		if (!v->connection)
			continue;
		if (v->deadline_ns <= now_ns)
			shutdown(MHD_get_connection_info(v->connection,
							 MHD_CONNECTION_INFO_CONNECTION_FD)
					 ->connect_fd,
				 SHUT_RDWR);
		wait_ns = MIN(wait_ns, MAX(v->deadline_ns - now_ns, 0));
	}
	return wait_ns == INT64_MAX ? -1 : (int)(wait_ns / MS) + 1;
}

static void *serve(void *endpoint)
{
	struct endpoint *e = endpoint;
	struct pollfd fds[] = {
		{ e->stop_fd, POLLIN },
		{ MHD_get_daemon_info(e->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN },
	};

	while (poll(fds, 1, REST_MS) <= 0) {
		MHD_UNSIGNED_LONG_LONG unused;
		int wait_ms = end_overdue_visits(e);

		/*
		 * With no timeouts of its own, the library names one only for work at hand. And
		 * once it has been full, it listens again only in the round after someone left.
		 */
		if (!e->someone_left && MHD_get_timeout(e->daemon, &unused) == MHD_NO)
			poll(fds, G_N_ELEMENTS(fds), wait_ms);
		e->someone_left = false;
		MHD_run(e->daemon);
	}
	return NULL;
}

int endpoint_start(int listen_fd, const struct health *health, struct endpoint **out,
		   struct error *err)
{
	struct endpoint *e = g_new0(struct endpoint, 1);

	g_mutex_init(&e->lock);
	e->health = *health;
	e->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (e->stop_fd < 0)
		close_fd(&listen_fd);
	else
		e->daemon = MHD_start_daemon(
			MHD_USE_EPOLL, 0, NULL, NULL, on_request, e, MHD_OPTION_LISTEN_SOCKET,
			listen_fd, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
			MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES,
			MHD_OPTION_NOTIFY_CONNECTION, on_connection, e, MHD_OPTION_END);
	if (e->daemon)
		e->thread = g_thread_try_new("saccade-listen", serve, e, NULL);
	if (!e->thread) {
		int rc = error_sys(err, "cannot start the HTTP server");

		endpoint_stop(e);
		return rc;
	}
	*out = e;
	return 0;
}

void endpoint_stop(struct endpoint *e)
{
	if (!e)
		return;
	if (e->thread) {
		eventfd_write(e->stop_fd, 1);
		g_thread_join(e->thread);
	}
	if (e->daemon)
		MHD_stop_daemon(e->daemon);
	close_fd(&e->stop_fd);
	g_mutex_clear(&e->lock);
	g_free(e);
}
