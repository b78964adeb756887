#include "exporter/link.h"

#include <curl/curl.h>
#include <string.h>

#define CONNECT_TIMEOUT_S 10L
/* A slow link may take long over a large batch; only one that stands still is given up. */
#define STALL_TIMEOUT_S 20L
#define MAX_ANSWER_BYTES 400

struct link {
	CURLM *multi;
	CURL *easy;
	struct curl_slist *headers;
	uv_timer_t timer;
	GHashTable *polls; /* socket to uv_poll_t */
	GString *answer;
	char reason[CURL_ERROR_SIZE];
	link_done_fn *on_done;
	void *ctx;
};

static void advance(struct link *l, curl_socket_t socket, int events)
{
	int running, left;

	curl_multi_socket_action(l->multi, socket, events, &running);

	const CURLMsg *message = curl_multi_info_read(l->multi, &left);
	if (!message || message->msg != CURLMSG_DONE)
		return;

	CURLcode result = message->data.result;
	long status = 0;

	curl_multi_remove_handle(l->multi, l->easy);
	if (result != CURLE_OK) {
		l->on_done(l->ctx, 0, *l->reason ? l->reason : curl_easy_strerror(result));
		return;
	}
	curl_easy_getinfo(l->easy, CURLINFO_RESPONSE_CODE, &status);
	l->on_done(l->ctx, status, g_strchomp(l->answer->str));
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
	int socket = -1;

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
	GString *answer = ctx;

	g_string_append_len(answer, data, (gssize)MIN(len, MAX_ANSWER_BYTES - answer->len));
	return len;
}

static void configure(struct link *l, const char *url)
{
	curl_multi_setopt(l->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
	curl_multi_setopt(l->multi, CURLMOPT_SOCKETDATA, l);
	curl_multi_setopt(l->multi, CURLMOPT_TIMERFUNCTION, set_timer);
	curl_multi_setopt(l->multi, CURLMOPT_TIMERDATA, l);
	l->headers = curl_slist_append(NULL, "Content-Type: application/vnd.saccade.batch");
	l->headers = curl_slist_append(l->headers, "Expect:");
	curl_easy_setopt(l->easy, CURLOPT_URL, url);
	curl_easy_setopt(l->easy, CURLOPT_HTTPHEADER, l->headers);
	curl_easy_setopt(l->easy, CURLOPT_USERAGENT, "saccade-agent/" SACCADE_VERSION);
	curl_easy_setopt(l->easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(l->easy, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
	curl_easy_setopt(l->easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(l->easy, CURLOPT_LOW_SPEED_TIME, STALL_TIMEOUT_S);
	curl_easy_setopt(l->easy, CURLOPT_ERRORBUFFER, l->reason);
	curl_easy_setopt(l->easy, CURLOPT_WRITEFUNCTION, on_answer);
	curl_easy_setopt(l->easy, CURLOPT_WRITEDATA, l->answer);
}

int link_open(uv_loop_t *loop, const char *url, link_done_fn *on_done, void *ctx, struct link **out,
	      struct error *err)
{
	CURL *easy = curl_easy_init();
	CURLM *multi = easy ? curl_multi_init() : NULL;

	if (!multi) {
		curl_easy_cleanup(easy);
		return error_set(err, -ENOMEM, "cannot start libcurl");
	}

	struct link *l = g_new0(struct link, 1);
	l->easy = easy;
	l->multi = multi;
	l->polls = g_hash_table_new_full(g_int_hash, g_int_equal, g_free, close_poll);
	l->answer = g_string_new(NULL);
	l->on_done = on_done;
	l->ctx = ctx;
	uv_timer_init(loop, &l->timer);
	l->timer.data = l;
	configure(l, url);
	*out = l;
	return 0;
}

void link_post(struct link *l, GBytes *body)
{
	g_string_truncate(l->answer, 0);
	curl_easy_setopt(l->easy, CURLOPT_POSTFIELDSIZE, (long)g_bytes_get_size(body));
	curl_easy_setopt(l->easy, CURLOPT_POSTFIELDS, g_bytes_get_data(body, NULL));
	curl_multi_add_handle(l->multi, l->easy);
}

static void free_link(uv_handle_t *timer)
{
	g_free(timer->data);
}

void link_close(struct link *l)
{
	curl_multi_remove_handle(l->multi, l->easy);
	curl_easy_cleanup(l->easy);
	curl_multi_cleanup(l->multi);
	curl_slist_free_all(l->headers);
	g_hash_table_unref(l->polls);
	g_string_free(l->answer, TRUE);
	uv_close((uv_handle_t *)&l->timer, free_link);
}
