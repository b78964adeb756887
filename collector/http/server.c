#include "collector/http/server.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/array.h"
#include "base/flags.h"
#include "batch/envelope.h"
#include "collector/http/symbols.h"

#define THREADS 4
#define IDLE_TIMEOUT_S 60
#define MAX_CONNECTIONS 20000
#define OTHER_FILES 64
/* Closing on a client that is still sending loses it the answer, so read on, but only this far. */
#define MAX_DISCARDED_BYTES (256 << 20)

struct server {
	struct MHD_Daemon *daemon;
	struct routes *routes;
	GMutex lock;
	/* Reading a debug file on a thread of the daemon would hold up that thread's agents. */
	GThreadPool *reading; /* NULL once the server is stopping */
};

struct upload {
	GByteArray *body; /* NULL once it has passed the limit */
	uint64_t received;

	struct symbols_upload *symbols; /* instead of the body */
	struct MHD_Connection *connection;
	struct response answer; /* once the file has been read */
};

static const char *header(struct MHD_Connection *connection, const char *name)
{
	return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result add_param(void *params, enum MHD_ValueKind kind, const char *name,
				 const char *value)
{
	if (*name)
		g_array_append_vals(params, &(struct param){ name, value ? value : "" }, 1);
	return MHD_YES;
}

static enum MHD_Result send_response(struct MHD_Connection *connection, struct response r)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer_with_free_callback(strlen(r.body), r.body, g_free);

	if (!response) {
		g_free(r.body);
		return MHD_NO;
	}
	MHD_add_response_header(response, "Content-Type", r.content_type);
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	if (r.allow)
		MHD_add_response_header(response, "Allow", r.allow);
	if (r.status == MHD_HTTP_UNAUTHORIZED)
		MHD_add_response_header(response, "WWW-Authenticate", "Bearer");

	enum MHD_Result result = MHD_queue_response(connection, r.status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result respond(struct routes *routes, struct MHD_Connection *connection,
			       const char *method, const char *path, const GByteArray *body)
{
	g_autoptr(GArray) params = ARRAY_OF(struct param);

	MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_param, params);

	struct request request = { method, path, header(connection, "Authorization"),
				   params, body, header(connection, POSTMARK_HEADER) };
	return send_response(connection, routes_answer(routes, &request));
}

static uint64_t announced_bytes(struct MHD_Connection *connection)
{
	const char *length = header(connection, "Content-Length");

	return length ? strtoull(length, NULL, 10) : 0;
}

static bool should_refuse_unread(struct MHD_Connection *connection)
{
	return announced_bytes(connection) >
	       (header(connection, "Expect") ? ENVELOPE_MAX_BYTES : MAX_DISCARDED_BYTES);
}

static enum MHD_Result receive(struct upload *u, const char *data, size_t len)
{
	u->received += len;
	if (u->body && u->received > ENVELOPE_MAX_BYTES)
		g_byte_array_unref(g_steal_pointer(&u->body));
	if (u->body)
		g_byte_array_append(u->body, (const guint8 *)data, (guint)len);
	return u->received > MAX_DISCARDED_BYTES ? MHD_NO : MHD_YES;
}

static enum MHD_Result begin_symbols(struct routes *routes, struct MHD_Connection *connection,
				     void **state)
{
	struct response refusal;
	struct symbols_upload *symbols = symbols_begin(routes, header(connection, "Authorization"),
						       announced_bytes(connection), &refusal);

	if (!symbols)
		return send_response(connection, refusal);
	*state = g_memdup2(&(struct upload){ .symbols = symbols, .connection = connection },
			   sizeof(struct upload));
	return MHD_YES;
}

static void read_symbols(void *upload, void *unused)
{
	struct upload *u = upload;

	u->answer = symbols_finish(u->symbols);
	MHD_resume_connection(u->connection);
}

/* The end of the body comes twice: before the file is read, and after. */
static enum MHD_Result receive_symbols(struct server *s, struct upload *u, const char *data,
				       size_t len)
{
	if (len)
		return symbols_write(u->symbols, data, len) > MAX_DISCARDED_BYTES ? MHD_NO
										  : MHD_YES;
	if (u->answer.body) {
		struct response answer = u->answer;

		u->answer.body = NULL;
		return send_response(u->connection, answer);
	}

	G_GNUC_UNUSED g_autoptr(GMutexLocker) lock = g_mutex_locker_new(&s->lock);
	if (!s->reading)
		return MHD_NO;
	MHD_suspend_connection(u->connection);
	g_thread_pool_push(s->reading, u, NULL);
	return MHD_YES;
}

/* Called for the headers, for each piece of the body, and at its end. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
				  const char *method, const char *version, const char *data,
				  size_t *len, void **state)
{
	struct routes *routes = ((struct server *)server)->routes;
	struct upload *u = *state;
	size_t piece = *len;

	if (!u) {
		if (strcmp(path, SYMBOLS_PATH) == 0 && strcmp(method, "POST") == 0)
			return begin_symbols(routes, connection, state);
		if (should_refuse_unread(connection))
			return respond(routes, connection, method, path, NULL);
		*state = u = g_new0(struct upload, 1);
		u->body = g_byte_array_new();
		return MHD_YES;
	}
	*len = 0;
	if (u->symbols)
		return receive_symbols(server, u, data, piece);
	return piece ? receive(u, data, piece) : respond(routes, connection, method, path, u->body);
}

static void on_completed(void *unused, struct MHD_Connection *connection, void **state,
			 enum MHD_RequestTerminationCode code)
{
	struct upload *u = g_steal_pointer(state);

	if (!u)
		return;
	if (u->body)
		g_byte_array_unref(u->body);
	symbols_free(u->symbols);
	g_free(u->answer.body);
	g_free(u);
}

/* Each agent keeps a connection open, and the usual soft limit is a thousand files. */
static unsigned int allow_connections(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = MIN(limit.rlim_max, MAX_CONNECTIONS + OTHER_FILES);
	setrlimit(RLIMIT_NOFILE, &limit);
	return (unsigned int)MAX(limit.rlim_cur, OTHER_FILES + THREADS) - OTHER_FILES;
}

int server_start(int listen_fd, struct routes *routes, struct server **out, struct error *err)
{
	struct server *s = g_new0(struct server, 1);

	s->routes = routes;
	g_mutex_init(&s->lock);
	s->reading = g_thread_pool_new(read_symbols, NULL, 1, TRUE, NULL);
	s->daemon = MHD_start_daemon(
		MHD_USE_AUTO_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request,
		s, MHD_OPTION_LISTEN_SOCKET, listen_fd, MHD_OPTION_THREAD_POOL_SIZE, THREADS,
		MHD_OPTION_CONNECTION_LIMIT, allow_connections(), MHD_OPTION_CONNECTION_TIMEOUT,
		IDLE_TIMEOUT_S, MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL, MHD_OPTION_END);
	if (!s->daemon) {
		int rc = error_sys(err, "cannot start the HTTP server");

		server_stop(s);
		return rc;
	}
	*out = s;
	return 0;
}

void server_stop(struct server *s)
{
	g_mutex_lock(&s->lock);

	GThreadPool *reading = g_steal_pointer(&s->reading);
	g_mutex_unlock(&s->lock);
	/* The daemon may stop only once no connection is suspended. */
	shelf_stop(s->routes->shelf);
	g_thread_pool_free(reading, FALSE, TRUE);
	if (s->daemon)
		MHD_stop_daemon(s->daemon);
	g_mutex_clear(&s->lock);
	g_free(s);
}
