#include "agent/pods/watch.h"

#include <stdatomic.h>

#include "agent/pods/events.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/http.h"
#include "base/log.h"
#include "base/ticker.h"
#include "exporter/credentials.h"

/* The server ends each watch after one to two times this, which also spreads a fleet's. */
#define LEAST_WATCH_S 300
#define PATIENCE_S 15L
#define FIRST_PAUSE_MS 500
#define MOST_DOUBLINGS 6
#define MAX_REFUSAL_BYTES 2048

struct pod_watch {
	const struct settings *settings;
	struct credentials credentials;
	CURLM *multi;
	struct ticker *ticker;
	atomic_bool stop;

	/* The thread's. */
	struct pod_events events;
	CURL *easy;
	GString *refusal;
	bool is_accepted, is_announced, told_of_skipped, told_of_none;
	bool lacks_bookmarks;
	long told_cause;
	int failures;
};

static void tell_of_limits(struct pod_watch *w)
{
	if (w->events.skipped && !w->told_of_skipped) {
		log_warn("some pods will have no labels; the limit is %d pods, of %d MiB each",
			 PODS_MAX, POD_EVENT_MAX_BYTES >> 20);
		w->told_of_skipped = true;
	}
	if (w->events.bookmark && !w->told_of_none && !pods_count(w->events.pods)) {
		log_warn("the API server has no pod on the node '%s'; check kubernetes-node",
			 w->settings->node);
		w->told_of_none = true;
	}
}

static size_t on_header(char *data, size_t size, size_t len, void *watch)
{
	struct pod_watch *w = watch;
	long status = 0;

	curl_easy_getinfo(w->easy, CURLINFO_RESPONSE_CODE, &status);
	if (status == 200 && !w->is_accepted)
		pod_events_begin(&w->events, monotonic_ns());
	w->is_accepted = status == 200;
	if (w->is_accepted && !w->is_announced)
		log_info("watching the pods of the node '%s'", w->settings->node);
	w->is_announced |= w->is_accepted;
	return len;
}

static size_t on_body(char *data, size_t size, size_t len, void *watch)
{
	struct pod_watch *w = watch;

	if (!w->is_accepted) {
		g_string_append_len(w->refusal, data,
				    (gssize)MIN(len, MAX_REFUSAL_BYTES - w->refusal->len));
		return len;
	}

	bool goes_on = pod_events_feed(&w->events, data, len, monotonic_ns());

	tell_of_limits(w);
	return goes_on ? len : 0;
}

static void prepare(struct pod_watch *w)
{
	int seconds = g_random_int_range(LEAST_WATCH_S, 2 * LEAST_WATCH_S);
	/* Version 0 is served from the server's cache, and starts with all the pods that there are.
	 */
	g_autofree char *from =
		g_uri_escape_string(w->events.bookmark ? w->events.bookmark : "0", NULL, FALSE);
	g_autofree char *path = g_strdup_printf(
		"api/v1/pods?watch=true&allowWatchBookmarks=%s&fieldSelector=spec.nodeName%%3D%s"
		"&resourceVersion=%s&timeoutSeconds=%d",
		w->lacks_bookmarks ? "false" : "true", w->settings->node, from, seconds);
	g_autofree char *url = g_build_path("/", w->settings->kubernetes_api, path, NULL);

	credentials_refresh(&w->credentials);
	credentials_prepare(&w->credentials, w->easy);
	curl_easy_setopt(w->easy, CURLOPT_URL, url);
	curl_easy_setopt(w->easy, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
	curl_easy_setopt(w->easy, CURLOPT_XOAUTH2_BEARER, w->credentials.token);
	curl_easy_setopt(w->easy, CURLOPT_FORBID_REUSE, 1L);
	curl_easy_setopt(w->easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	curl_easy_setopt(w->easy, CURLOPT_CONNECTTIMEOUT, PATIENCE_S);
	curl_easy_setopt(w->easy, CURLOPT_TIMEOUT, seconds + PATIENCE_S);
	/* A quiet node's stream is silent, and so is a server that has lost its power. */
	curl_easy_setopt(w->easy, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(w->easy, CURLOPT_TCP_KEEPIDLE, 2 * PATIENCE_S);
	curl_easy_setopt(w->easy, CURLOPT_TCP_KEEPINTVL, PATIENCE_S / 3);
	curl_easy_setopt(w->easy, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(w->easy, CURLOPT_HEADERDATA, w);
	http_on_body(w->easy, on_body, w);
}

/* curl_easy_perform() would wake each second, and could not be stopped at once. */
static CURLcode perform(struct pod_watch *w)
{
	const CURLMsg *done = NULL;
	int unused;

	curl_multi_add_handle(w->multi, w->easy);
	while (!w->stop && curl_multi_perform(w->multi, &unused) == CURLM_OK &&
	       !(done = curl_multi_info_read(w->multi, &unused)))
		curl_multi_poll(w->multi, NULL, 0, 1000 * LEAST_WATCH_S, NULL);

	CURLcode result = done ? done->data.result : CURLE_OK;

	curl_multi_remove_handle(w->multi, w->easy);
	return result;
}

static void tell_of_failure(struct pod_watch *w, CURLcode result, const char *reason)
{
	json_auto_t *refusal = json_loads(w->refusal->str, 0, NULL);
	long status = 0;

	curl_easy_getinfo(w->easy, CURLINFO_RESPONSE_CODE, &status);

	long cause = result ? -(long)result : status;
	g_autofree char *refused =
		g_strdup_printf("HTTP %ld %s", status, text_at(refusal, "message"));
	g_autofree char *why =
		credentials_hide(&w->credentials, w->events.failure ? w->events.failure
						  : !result         ? refused
						  : *reason         ? reason
								    : curl_easy_strerror(result));

	if (cause != w->told_cause)
		log_warn("cannot watch pods: %s; keeping the %u known ones, and retrying",
			 g_strchomp(why), pods_count(w->events.pods));
	w->told_cause = cause;
	w->is_announced &= w->events.failure != NULL;
	/* The server may be another one, which would never know that bookmark. */
	if (status && !w->is_accepted)
		g_free(g_steal_pointer(&w->events.bookmark));
}

/* On an older etcd, a server refuses to list pods and give bookmarks in one stream. */
static bool tries_without_bookmarks(struct pod_watch *w)
{
	if (w->lacks_bookmarks || !w->events.failure ||
	    !strstr(w->events.failure, "RequestWatchProgress"))
		return false;
	log_info(
		"the API server gives no bookmarks, so each watch will list this node's pods anew");
	w->lacks_bookmarks = true;
	return true;
}

static int watch_once(void *watch)
{
	struct pod_watch *w = watch;
	char reason[CURL_ERROR_SIZE] = "";
	int64_t started_ns = monotonic_ns();

	w->easy = curl_easy_init();
	w->is_accepted = false;
	g_string_truncate(w->refusal, 0);
	curl_easy_setopt(w->easy, CURLOPT_ERRORBUFFER, reason);
	prepare(w);

	CURLcode result = perform(w);

	if (w->is_accepted && monotonic_ns() - started_ns > PATIENCE_S * SECOND)
		w->told_cause = w->failures = 0;
	else
		w->failures = MIN(w->failures + 1, MOST_DOUBLINGS);
	if (!w->stop && (result || !w->is_accepted) && !tries_without_bookmarks(w))
		tell_of_failure(w, result, reason);
	curl_easy_cleanup(w->easy);
	pod_events_end(&w->events);
	return (int)((FIRST_PAUSE_MS << w->failures) * g_random_double_range(0.5, 1));
}

int pod_watch_start(const struct settings *s, struct pod_watch **out, struct error *err)
{
	struct pod_watch *w = g_new0(struct pod_watch, 1);
	g_autofree char *token = g_build_filename(s->kubernetes_account, "token", NULL);
	g_autofree char *ca = g_build_filename(s->kubernetes_account, "ca.crt", NULL);
	/* Over plain http is `kubectl proxy`, which needs no token and must not be sent one. */
	struct credential_files files = { token, ca }, none = { 0 };
	bool is_secure = g_ascii_strncasecmp(s->kubernetes_api, "https:", strlen("https:")) == 0;
	int rc = credentials_init(&w->credentials, is_secure ? &files : &none, err);

	w->settings = s;
	w->multi = curl_multi_init();
	w->events.pods = pods_new(s->pod_labels);
	w->refusal = g_string_new(NULL);
	if (rc < 0)
		error_prefix(err, "kubernetes-account");
	else
		rc = ticker_start("saccade-pods", watch_once, w, 0, &w->ticker, err);
	if (rc < 0)
		pod_watch_stop(g_steal_pointer(&w));
	*out = w;
	return rc;
}

struct pods *pod_watch_pods(const struct pod_watch *w)
{
	return w ? w->events.pods : NULL;
}

void pod_watch_stop(struct pod_watch *w)
{
	if (!w)
		return;
	w->stop = true;
	curl_multi_wakeup(w->multi);
	ticker_stop(w->ticker);
	curl_multi_cleanup(w->multi);
	credentials_clear(&w->credentials);
	pods_free(w->events.pods);
	g_free(w->events.bookmark);
	g_string_free(w->refusal, TRUE);
	g_free(w);
}
