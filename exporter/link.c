#include "exporter/link.h"

#include <string.h>

#include "base/http.h"
#include "base/text.h"
#include "base/token.h"
#include "batch/postmark.h"
#include "exporter/retry.h"

#define MAX_SHOWN_BYTES 400
/* So much more is kept that a token which an answer repeats is never cut in two, and missed. */
#define MAX_ANSWER_BYTES (MAX_SHOWN_BYTES + TOKEN_MAX_BYTES)

struct link {
	char **urls;
	size_t at; /* the one in use */
	const char *content_type;
	size_t max_answer_bytes;
	struct credentials *credentials;
	CURLM *multi;
	CURL *easy;
	uv_timer_t timer, watchdog;
	int open_handles;
	GHashTable *polls; /* socket to uv_poll_t */
	link_done_fn *on_done;
	void *ctx;

	/* Of the upload under way. */
	GBytes *body;
	struct curl_slist *headers;
	GString *answer;
	char reason[CURL_ERROR_SIZE];
};

static void end_upload(struct link *l)
{
	curl_multi_remove_handle(l->multi, l->easy);
	uv_timer_stop(&l->watchdog);
	uv_timer_set_repeat(&l->watchdog, 0);
	g_clear_pointer(&l->body, g_bytes_unref);
	g_clear_pointer(&l->headers, curl_slist_free_all);
}

static void conclude(struct link *l, CURLcode result)
{
	struct link_answer answer = { .body = l->answer,
				      .stalled = result == CURLE_OPERATION_TIMEDOUT };
	const char *reason = *l->reason ? l->reason : curl_easy_strerror(result), *peer = NULL;
	curl_off_t retry_after_s = 0;

	if (result == CURLE_OK) {
		curl_easy_getinfo(l->easy, CURLINFO_RESPONSE_CODE, &answer.status);
		curl_easy_getinfo(l->easy, CURLINFO_RETRY_AFTER, &retry_after_s);
		curl_easy_getinfo(l->easy, CURLINFO_PRIMARY_IP, &peer);
	}

	g_autofree char *address = g_strdup(peer ? peer : "");
	g_autofree char *detail =
		credentials_hide(l->credentials, result == CURLE_OK ? l->answer->str : reason);

	detail[strnlen(detail, MAX_SHOWN_BYTES)] = 0;
	answer.cause = answer.status ? (int)answer.status : -(int)result;
	answer.detail = g_strchomp(detail);
	answer.retry_after_s = retry_after_s;
	answer.peer = address;
	answer.collector = l->at;
	if (retry_moves_on(answer.status, answer.detail))
		l->at = l->urls[l->at + 1] ? l->at + 1 : 0;
	end_upload(l);
	l->on_done(l->ctx, &answer);
}

static void advance(struct link *l, curl_socket_t socket, int events)
{
	int running, left;

	curl_multi_socket_action(l->multi, socket, events, &running);

	const CURLMsg *message = curl_multi_info_read(l->multi, &left);
	if (message && message->msg == CURLMSG_DONE)
		conclude(l, message->data.result);
}

/* libcurl's own limit on speed is on an average, which takes seconds more to fall. */
static void on_stall(uv_timer_t *watchdog)
{
	struct link *l = watchdog->data;

	g_snprintf(l->reason, sizeof(l->reason), "no answer for %.0fs",
		   (double)uv_timer_get_repeat(watchdog) / 1000);
	conclude(l, CURLE_OPERATION_TIMEDOUT);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
	int socket = -1;

	uv_timer_again(&((struct link *)poll->data)->watchdog);
	uv_fileno((uv_handle_t *)poll, &socket);
	/* libcurl then meets the socket's error itself, and can name it. */
	if (status < 0)
		events = UV_READABLE | UV_WRITABLE;
	advance(poll->data, socket,
		(events & UV_READABLE ? CURL_CSELECT_IN : 0) |
			(events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void on_timeout(uv_timer_t *timer)
{
	advance(timer->data, CURL_SOCKET_TIMEOUT, 0);
}

static void free_poll(uv_handle_t *poll)
{
	g_free(poll);
}

static void close_poll(void *poll)
{
	uv_close(poll, free_poll);
}

static int watch_socket(CURL *easy, curl_socket_t socket, int what, void *ctx, void *unused)
{
	struct link *l = ctx;
	uv_poll_t *poll = g_hash_table_lookup(l->polls, &socket);

	if (what == CURL_POLL_REMOVE) {
		g_hash_table_remove(l->polls, &socket);
		return 0;
	}
	if (!poll) {
		poll = g_new(uv_poll_t, 1);
		if (uv_poll_init_socket(l->timer.loop, poll, socket) < 0) {
			/* The upload then times out, and is tried again. */
			g_free(poll);
			return 0;
		}
		poll->data = l;
		g_hash_table_insert(l->polls, g_memdup2(&socket, sizeof(socket)), poll);
	}
	uv_poll_start(poll,
		      (what & CURL_POLL_IN ? UV_READABLE : 0) |
			      (what & CURL_POLL_OUT ? UV_WRITABLE : 0),
		      on_ready);
	return 0;
}

static int set_timer(CURLM *multi, long timeout_ms, void *ctx)
{
	struct link *l = ctx;

	if (timeout_ms < 0)
		uv_timer_stop(&l->timer);
	else
		uv_timer_start(&l->timer, on_timeout, (uint64_t)timeout_ms, 0);
	return 0;
}

static size_t on_answer(char *data, size_t size, size_t len, void *ctx)
{
	struct link *l = ctx;

	g_string_append_len(l->answer, data,
			    (gssize)MIN(len, l->max_answer_bytes - l->answer->len));
	return len;
}

static void start_curl(struct link *l)
{
	l->easy = curl_easy_init();
	l->multi = curl_multi_init();
	if (!l->easy || !l->multi)
		g_error("cannot start libcurl");
	curl_multi_setopt(l->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
	curl_multi_setopt(l->multi, CURLMOPT_SOCKETDATA, l);
	curl_multi_setopt(l->multi, CURLMOPT_TIMERFUNCTION, set_timer);
	curl_multi_setopt(l->multi, CURLMOPT_TIMERDATA, l);
	/* With HTTP/2, the connection of an upload that stalled would be used again. */
	curl_easy_setopt(l->easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	/* Or giving up would have the loop wait for a name server that does not answer. */
	curl_easy_setopt(l->easy, CURLOPT_QUICK_EXIT, 1L);
#endif
	curl_easy_setopt(l->easy, CURLOPT_ERRORBUFFER, l->reason);
	http_on_body(l->easy, on_answer, l);
	credentials_prepare(l->credentials, l->easy);
}

static void stop_curl(struct link *l)
{
	curl_easy_cleanup(l->easy);
	curl_multi_cleanup(l->multi);
	g_hash_table_remove_all(l->polls);
}

struct link *link_new(uv_loop_t *loop, struct destination *to, const char *route,
		      link_done_fn *on_done, void *ctx)
{
	struct link *l = g_new0(struct link, 1);

	l->urls = text_urls(to->urls);
	for (char **url = l->urls; *url; url++) {
		g_autofree char *base = *url;

		*url = g_build_path("/", base, route, NULL);
	}
	l->content_type = "application/vnd.saccade.batch";
	l->max_answer_bytes = MAX_ANSWER_BYTES;
	l->credentials = &to->credentials;
	l->polls = g_hash_table_new_full(g_int_hash, g_int_equal, g_free, close_poll);
	l->answer = g_string_new(NULL);
	l->on_done = on_done;
	l->ctx = ctx;
	uv_timer_init(loop, &l->timer);
	uv_timer_init(loop, &l->watchdog);
	l->timer.data = l->watchdog.data = l;
	l->open_handles = 2;
	start_curl(l);
	return l;
}

void link_use_json(struct link *l, size_t max_answer_bytes)
{
	l->content_type = "application/json";
	l->max_answer_bytes = max_answer_bytes;
}

static void add_header(struct link *l, const char *start, const char *rest)
{
	g_autofree char *line = g_strconcat(start, rest, NULL);

	l->headers = curl_slist_append(l->headers, line);
}

void link_post(struct link *l, GBytes *body, const char *postmark, uint64_t patience_ms)
{
	/* Its connections, TLS sessions and cache of authorities all remember the old files. */
	if (credentials_refresh(l->credentials)) {
		stop_curl(l);
		start_curl(l);
	}
	add_header(l, "Content-Type: ", l->content_type);
	add_header(l, "Expect:", "");
	if (postmark)
		add_header(l, POSTMARK_HEADER ": ", postmark);
	if (l->credentials->token)
		add_header(l, "Authorization: Bearer ", l->credentials->token);
	l->body = g_bytes_ref(body);
	*l->reason = 0;
	g_string_truncate(l->answer, 0);
	curl_easy_setopt(l->easy, CURLOPT_URL, l->urls[l->at]);
	curl_easy_setopt(l->easy, CURLOPT_HTTPHEADER, l->headers);
	curl_easy_setopt(l->easy, CURLOPT_POSTFIELDSIZE, (long)g_bytes_get_size(body));
	curl_easy_setopt(l->easy, CURLOPT_POSTFIELDS, g_bytes_get_data(body, NULL));
	uv_timer_start(&l->watchdog, on_stall, patience_ms, patience_ms);
	curl_multi_add_handle(l->multi, l->easy);
}

static void on_closed(uv_handle_t *timer)
{
	struct link *l = timer->data;

	if (--l->open_handles == 0)
		g_free(l);
}

void link_close(struct link *l)
{
	end_upload(l);
	stop_curl(l);
	g_hash_table_unref(l->polls);
	g_string_free(l->answer, TRUE);
	g_strfreev(l->urls);
	uv_close((uv_handle_t *)&l->timer, on_closed);
	uv_close((uv_handle_t *)&l->watchdog, on_closed);
}
