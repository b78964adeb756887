#include "collector/http/exchange.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/flags.h"
#include "base/token.h"
#include "collector/http/pushes.h"
#include "collector/http/symbols.h"
#include "settings/push.h"

#define MAX_HEADER_BYTES (12 << 10)
/* An answer cannot be given in the middle of a body, so a refused one is read on, this far. */
#define MAX_DISCARDED_BYTES (256 << 20)
#define FILE_STEP_BYTES (256 << 10)

struct exchange {
	struct desk *desk;
	struct MHD_Connection *connection;
	struct peer *peer;
	const struct route *route;
	struct request request;
	struct symbols_upload *symbols; /* the body then holds only what is not yet on disk */
	uint64_t discarded;

	bool suspended; /* a worker owns the request, symbols and answer */
	struct job job;
	struct waiter waiter;
	struct response answer;
};

static const char *header(const struct exchange *x, const char *name)
{
	return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

static void add_headers(struct MHD_Response *out, const struct response *r)
{
	char seconds[16];

	MHD_add_response_header(out, "Content-Type", r->content_type);
	MHD_add_response_header(out, "X-Content-Type-Options", "nosniff");
	MHD_add_response_header(out, "Cross-Origin-Resource-Policy", "same-origin");
	MHD_add_response_header(out, "Content-Security-Policy",
				r->policy ? r->policy : "frame-ancestors 'none'");
	MHD_add_response_header(out, "Cache-Control", "no-store");
	if (r->allow)
		MHD_add_response_header(out, "Allow", r->allow);
	if (r->status == MHD_HTTP_UNAUTHORIZED)
		MHD_add_response_header(out, "WWW-Authenticate", "Bearer");
	if (refusal_retry_s(r->refusal)) {
		g_snprintf(seconds, sizeof(seconds), "%u", refusal_retry_s(r->refusal));
		MHD_add_response_header(out, "Retry-After", seconds);
	}
}

static void drop_body(struct exchange *x)
{
	if (x->request.body)
		g_byte_array_unref(g_steal_pointer(&x->request.body));
	peers_drop_body(&x->desk->peers, x->peer);
}

static enum MHD_Result send_answer(struct exchange *x)
{
	struct peers *peers = &x->desk->peers;
	struct response *r = &x->answer;
	size_t len = strlen(r->body);

	drop_body(x);
	if (!peers_hold_answer(peers, x->peer, len, monotonic_ns())) {
		response_clear(r);
		*r = response_refusal(REFUSAL_BUSY,
				      "the collector is busy: the limit is %d MiB of answers on "
				      "their way; try again",
				      PEERS_MAX_ANSWER_BYTES >> 20);
		len = strlen(r->body);
	}
	peers_enter(peers, x->peer, PHASE_ANSWER, monotonic_ns());
	if (r->refusal)
		refusals_note(peers->refusals, r->refusal, x->peer->address, r->why);

	struct MHD_Response *out =
		MHD_create_response_from_buffer_with_free_callback(len, r->body, g_free);

	if (!out)
		return MHD_NO;
	r->body = NULL;
	add_headers(out, r);

	enum MHD_Result result = MHD_queue_response(x->connection, r->status, out);
	MHD_destroy_response(out);
	return result;
}

static void hand_over(struct exchange *x, enum lane lane, void (*work)(void *))
{
	struct error err;

	x->job.work = work;
	if (lanes_push(x->desk->lanes, lane, &x->job, &err) < 0) {
		x->answer = response_refusal(REFUSAL_BUSY, "%s", err.text);
		return;
	}
	x->suspended = true;
	MHD_suspend_connection(x->connection);
	peers_enter(&x->desk->peers, x->peer, PHASE_WORK, monotonic_ns());
}

static void work_on_route(void *exchange)
{
	struct exchange *x = exchange;

	x->answer = x->route->answer(x->desk->routes, &x->request);
}

static void write_piece(void *exchange)
{
	struct exchange *x = exchange;
	GByteArray *piece = x->request.body;

	x->answer = symbols_write(x->symbols, piece->data, piece->len);
	g_byte_array_set_size(piece, 0);
}

static void finish_file(void *exchange)
{
	struct exchange *x = exchange;

	write_piece(x);
	if (!x->answer.status)
		x->answer = symbols_finish(x->symbols);
}

static void on_done(void *exchange, bool cancelled)
{
	struct exchange *x = exchange;
	struct error err;

	if (cancelled) {
		x->answer = response_refusal(REFUSAL_BUSY, "the collector is stopping; try again");
	} else if (!x->answer.status && !x->symbols) {
		x->request.is_large = true;
		if (lanes_push(x->desk->lanes, LANE_LARGE, &x->job, &err) == 0)
			return;
		x->answer = response_refusal(REFUSAL_BUSY, "%s", err.text);
	}
	x->suspended = false;
	MHD_resume_connection(x->connection);
}

static uint64_t announced_bytes(const struct exchange *x)
{
	const char *length = header(x, "Content-Length");

	return length ? strtoull(length, NULL, 10) : 0;
}

static struct response admit_file(struct exchange *x)
{
	struct response refusal = { 0 };

	if (x->desk->uploads == LANES_MAX_UPLOADS)
		return response_refusal(REFUSAL_BUSY,
					"the collector is busy: the limit is %d uploads at once; "
					"try again",
					LANES_MAX_UPLOADS);
	x->symbols = symbols_begin(x->desk->routes->shelf, announced_bytes(x), &refusal);
	x->desk->uploads += x->symbols != NULL;
	return refusal;
}

/* All that can be judged by the headers. */
static struct response admit(struct exchange *x, const char *method)
{
	struct visitor visitor = {
		header(x, "Authorization"),
		{ header(x, "Host"), header(x, "Origin"), header(x, "Sec-Fetch-Site"),
		  header(x, "Sec-Fetch-Mode"), header(x, "Sec-Fetch-Dest") },
		&x->peer->tls,
	};

	if (MHD_get_connection_info(x->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
		    ->header_size > MAX_HEADER_BYTES)
		return response_refusal(REFUSAL_HEADERS,
					"the limit is %d KiB for the URL and the headers",
					MAX_HEADER_BYTES >> 10);

	const struct route *route;
	struct response refusal =
		routes_admit(x->desk->routes, method, &x->request, &visitor, &route);

	x->route = route;
	if (refusal.status)
		return refusal;
	if (route->role == ROLE_ADMIN)
		x->request.token = token_fingerprint(token_in_header(visitor.authorization));
	return route->body == BODY_FILE
		       ? admit_file(x)
		       : routes_check_length(x->desk->routes, route->body, announced_bytes(x));
}

static enum MHD_Result add_param(void *params, enum MHD_ValueKind kind, const char *name,
				 const char *value)
{
	if (*name)
		g_array_append_vals(params, &(struct param){ name, value ? value : "" }, 1);
	return MHD_YES;
}

enum MHD_Result exchange_begin(struct desk *desk, struct MHD_Connection *connection,
			       struct peer *peer, const char *method, const char *path,
			       struct exchange **out)
{
	struct exchange *x = *out = g_new(struct exchange, 1);

	*x = (struct exchange){ desk, connection, peer, .job = { .done = on_done, .ctx = x } };
	x->request =
		(struct request){ .path = path,
				  .client = peer->address,
				  .params = ARRAY_OF(struct param),
				  .body = g_byte_array_new(),
				  .waiter = &x->waiter,
				  .postmark = header(x, POSTMARK_HEADER),
				  .is_scrape = header(x, "X-Prometheus-Scrape-Timeout-Seconds") !=
					       NULL };
	MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_param, x->request.params);
	x->answer = admit(x, method);
	x->request.hosts = (const char *const *)peer->tls.hosts;
	/* An admin's file may take as long as it needs, so long as it moves. */
	peers_enter(&desk->peers, peer, x->symbols ? PHASE_WORK : PHASE_BODY, monotonic_ns());
	/* Answering now ends the connection, which is worth it only to be spared a body. */
	peer->unread = x->answer.status && (announced_bytes(x) || header(x, "Transfer-Encoding"));
	return peer->unread ? send_answer(x) : MHD_YES;
}

static void receive_body(struct exchange *x, const char *data, size_t len)
{
	x->answer =
		routes_check_length(x->desk->routes, x->route->body, x->request.body->len + len);
	if (!x->answer.status && !peers_hold_body(&x->desk->peers, x->peer, len, monotonic_ns()))
		x->answer = response_refusal(REFUSAL_BUSY,
					     "the collector is busy: the limit is %d MiB of "
					     "waiting batches; try again",
					     PEERS_MAX_BODY_BYTES >> 20);
	if (x->answer.status)
		drop_body(x);
	else
		g_byte_array_append(x->request.body, (const guint8 *)data, (guint)len);
}

static size_t receive_file(struct exchange *x, const char *data, size_t len)
{
	size_t taken = MIN(len, FILE_STEP_BYTES - x->request.body->len);

	g_byte_array_append(x->request.body, (const guint8 *)data, (guint)taken);
	if (x->request.body->len == FILE_STEP_BYTES)
		hand_over(x, LANE_DISK, write_piece);
	return taken;
}

enum MHD_Result exchange_receive(struct exchange *x, const char *data, size_t *len)
{
	size_t taken = *len;

	/* The library offers a body's next chunk even after a suspension. */
	if (x->suspended)
		return MHD_YES;
	if (x->answer.status || x->route->body == BODY_NONE)
		x->discarded += taken;
	else if (x->symbols)
		taken = receive_file(x, data, taken);
	else
		receive_body(x, data, taken);
	peer_progress(x->peer, taken, monotonic_ns());
	*len -= taken;
	return x->discarded > MAX_DISCARDED_BYTES ? MHD_NO : MHD_YES;
}

static void park(struct exchange *x)
{
	struct desk *desk = x->desk;

	if (desk->parked.length >= desk->peers.max_parked) {
		x->answer = response_refusal(
			REFUSAL_BUSY,
			"the collector is busy: the limit is %u waiting polls; try again",
			desk->peers.max_parked);
		return;
	}
	drop_body(x);
	x->suspended = true;
	MHD_suspend_connection(x->connection);
	peers_enter(&desk->peers, x->peer, PHASE_PARKED, monotonic_ns());
	g_queue_push_tail(&desk->parked, x);
}

void exchange_wake_polls(struct desk *desk, int64_t now_ns)
{
	uint64_t generation = helm_generation(desk->routes->helm);
	bool has_news = generation != desk->generation;

	desk->generation = generation;
	for (GList *at = desk->parked.head, *next; at; at = next) {
		struct exchange *x = at->data;
		bool is_due = now_ns - x->peer->since_ns >= PUSH_POLL_SECONDS * SECOND;

		if (!is_due && !has_news)
			break;
		next = at->next;
		x->answer = pushes_offer(desk->routes, &x->waiter, is_due);
		if (!x->answer.status)
			continue;
		g_queue_delete_link(&desk->parked, at);
		x->suspended = false;
		MHD_resume_connection(x->connection);
	}
}

/* The end comes twice where there is work: before it, and after. */
enum MHD_Result exchange_end(struct exchange *x)
{
	if (x->suspended)
		return MHD_YES;
	if (x->answer.status)
		return send_answer(x);
	if (x->route->lane == LANE_NONE)
		work_on_route(x);
	else
		hand_over(x, x->route->lane, x->symbols ? finish_file : work_on_route);
	if (!x->suspended && !x->answer.status)
		park(x);
	return x->suspended ? MHD_YES : send_answer(x);
}

void exchange_free(struct exchange *x)
{
	if (!x)
		return;
	drop_body(x);
	x->desk->uploads -= x->symbols != NULL;
	symbols_free(x->symbols);
	g_array_unref(x->request.params);
	response_clear(&x->answer);
	g_free(x->waiter.host);
	g_free(x->waiter.tag);
	g_free(x);
}
