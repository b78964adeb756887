#include "collector/http/server.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/array.h"
#include "base/flags.h"
#include "batch/envelope.h"

#define THREADS 4
#define IDLE_TIMEOUT_S 60
#define MAX_CONNECTIONS 20000
#define OTHER_FILES 64
/* Closing on a client that is still sending loses it the answer, so read on, but only this far. */
#define MAX_DISCARDED_BYTES (256 << 20)

struct server {
	struct MHD_Daemon *daemon;
};

struct upload {
	GByteArray *body; /* NULL once it has passed the limit */
	uint64_t received;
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

static enum MHD_Result respond(struct routes *routes, struct MHD_Connection *connection,
			       const char *method, const char *path, const GByteArray *body)
{
	g_autoptr(GArray) params = ARRAY_OF(struct param);

	MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_param, params);

	struct request request = { method, path, header(connection, "Authorization"), params,
				   body };
	struct response r = routes_answer(routes, &request);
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

static bool should_refuse_unread(struct MHD_Connection *connection)
{
	const char *length = header(connection, "Content-Length");
	uint64_t bytes = length ? strtoull(length, NULL, 10) : 0;

	return bytes > (header(connection, "Expect") ? ENVELOPE_MAX_BYTES : MAX_DISCARDED_BYTES);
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

/* Called for the headers, for each piece of the body, and at its end. */
static enum MHD_Result on_request(void *routes, struct MHD_Connection *connection, const char *path,
				  const char *method, const char *version, const char *data,
				  size_t *len, void **state)
{
	struct upload *u = *state;
	size_t piece = *len;

	if (!u) {
		if (should_refuse_unread(connection))
			return respond(routes, connection, method, path, NULL);
		*state = u = g_new0(struct upload, 1);
		u->body = g_byte_array_new();
		return MHD_YES;
	}
	*len = 0;
	return piece ? receive(u, data, piece) : respond(routes, connection, method, path, u->body);
}

static void on_completed(void *unused, struct MHD_Connection *connection, void **state,
			 enum MHD_RequestTerminationCode code)
{
	struct upload *u = g_steal_pointer(state);

	if (u && u->body)
		g_byte_array_unref(u->body);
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
	struct MHD_Daemon *daemon = MHD_start_daemon(
		MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, on_request, routes,
		MHD_OPTION_LISTEN_SOCKET, listen_fd, MHD_OPTION_THREAD_POOL_SIZE, THREADS,
		MHD_OPTION_CONNECTION_LIMIT, allow_connections(), MHD_OPTION_CONNECTION_TIMEOUT,
		IDLE_TIMEOUT_S, MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL, MHD_OPTION_END);

	if (!daemon)
		return error_sys(err, "cannot start the HTTP server");
	*out = g_memdup2(&(struct server){ daemon }, sizeof(struct server));
	return 0;
}

void server_stop(struct server *s)
{
	MHD_stop_daemon(s->daemon);
	g_free(s);
}
