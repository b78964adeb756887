/* One request to a collector. */
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/http.h"
#include "base/log.h"
#include "base/token.h"
#include "base/units.h"
#include "cli/source.h"
#include "collector/query/query.h"

#define CONNECT_TIMEOUT_S 10L
#define STALL_TIMEOUT_S 300L
/* The collector answers an upload only once it has read the file. */
#define UPLOAD_STALL_TIMEOUT_S 3600L
#define CONTINUE_TIMEOUT_MS 10000L
#define MAX_ANSWER_BYTES (1 << 30)

/* A date means the asker's zone, so it is resolved here. An age is left to the collector's clock.
 */
static void append_time(GString *out, const char *text)
{
	struct error unused;
	int64_t ns;
	bool is_date = strcmp(text, "now") != 0 && parse_duration(text, &ns, &unused) < 0 &&
		       parse_time(text, 0, &ns, &unused) == 0;

	g_string_append_uri_escaped(out, is_date ? format_time(ns).text : text, NULL, FALSE);
}

static void append_value(GString *out, const struct param *p)
{
	static const char *const of_times[] = { "since", "until", "at", "before", "after", NULL };
	g_auto(GStrv) ends = g_strsplit(p->value, "..", -1);

	if (!g_strv_contains(of_times, p->name)) {
		g_string_append_uri_escaped(out, p->value, NULL, FALSE);
		return;
	}
	for (char **end = ends; *end; end++) {
		g_string_append(out, end > ends ? ".." : "");
		append_time(out, g_strstrip(*end));
	}
}

static char *url_for(const char *base, const char *query, const GArray *params)
{
	g_autofree char *path = g_build_path("/", base, "v1", query, NULL);
	GString *url = g_string_new(path);
	char separator = '?';

	ARRAY_EACH(const struct param, p, params) {
		g_string_append_printf(url, "%c%s=", separator, p->name);
		append_value(url, p);
		separator = '&';
	}
	return g_string_free(url, FALSE);
}

static size_t on_data(char *data, size_t size, size_t len, void *ctx)
{
	GString *body = ctx;

	g_string_append_len(body, data, (gssize)len);
	return body->len > MAX_ANSWER_BYTES ? 0 : len;
}

static int on_progress(void *start_ns, curl_off_t total, curl_off_t done, curl_off_t up_total,
		       curl_off_t up_done)
{
	int64_t seconds = (monotonic_ns() - *(int64_t *)start_ns) / SECOND;
	sigset_t waiting;

	/* `top` takes these on its loop, which does not turn meanwhile. */
	if (sigpending(&waiting) == 0 &&
	    (sigismember(&waiting, SIGINT) || sigismember(&waiting, SIGTERM)))
		return 1;
	if (seconds > 0 && up_done < up_total)
		log_progress("sending, %d%%", (int)(100 * up_done / up_total));
	else if (seconds > 0)
		log_progress("waiting for the collector, %d s", (int)seconds);
	return 0;
}

static int fetch(const struct source *s, CURL *curl, GString *body, long *status, struct error *err)
{
	g_autofree char *token = NULL;
	char reason[CURL_ERROR_SIZE] = "";
	int64_t start_ns = monotonic_ns();

	if (s->token_file && token_read(s->token_file, &token, err) < 0)
		return -EACCES;
	if (token) {
		curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
		curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
	}
	http_prepare(curl, s->ca_file);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason);
	http_on_body(curl, on_data, body);
	http_on_progress(curl, on_progress, &start_ns);

	CURLcode code = curl_easy_perform(curl);
	log_progress_end();
	if (code == CURLE_PEER_FAILED_VERIFICATION)
		return error_set(err, -EIO,
				 "cannot trust the collector: %s; name its authority with "
				 "--ca-file, or renew its certificate",
				 *reason ? reason : curl_easy_strerror(code));
	if (code == CURLE_SSL_CACERT_BADFILE && s->ca_file)
		return error_set(err, -EIO, "--ca-file: cannot read a certificate in PEM from %s",
				 s->ca_file);
	if (code != CURLE_OK)
		return error_set(
			err, -EIO,
			"cannot ask the collector: %s; check the URL, http or https, and that it is running",
			*reason ? reason : curl_easy_strerror(code));
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, status);
	return 0;
}

static int exchange(const struct source *s, CURL *curl, json_t **answer, struct error *err)
{
	g_autoptr(GString) body = g_string_new(NULL);
	long status = 0;
	int rc = fetch(s, curl, body, &status, err);

	if (rc < 0)
		return rc;

	json_auto_t *json = json_loadb(body->str, body->len, 0, NULL);
	const char *refusal = json_string_value(json_object_get(json, "error"));
	json_int_t schema = json_integer_value(json_object_get(json, "schema"));

	if (schema == 0)
		return error_set(err, -EIO,
				 "the answer (HTTP %ld) is not a collector's; check the URL",
				 status);
	if (schema > QUERY_SCHEMA)
		return error_set(err, -EPROTO,
				 "the collector answers in a newer schema; upgrade saccade");
	if ((status == 400 || status == 413) && refusal)
		return error_set(err, -EINVAL, "%s", refusal);
	if (status == 422 && refusal)
		return error_set(err, -ENODATA, "%s", refusal);
	if (status == 409 && refusal)
		return error_set(err, -EBUSY, "%s", refusal);
	if (status == 404)
		return error_set(
			err, -EIO,
			"the collector has no such route (HTTP 404); check the URL, or upgrade it");
	if (status != 200)
		return error_set(err, -EIO, "the collector answered HTTP %ld: %s", status,
				 refusal ? refusal : "no reason given");
	*answer = json_incref(json);
	return 0;
}

int remote_ask(const struct source *s, const char *query, const GArray *params, json_t **answer,
	       struct error *err)
{
	g_autofree char *url = url_for(s->where, query, params);
	g_autoptr(CURL) curl = curl_easy_init();

	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_TIMEOUT_S);
	return exchange(s, curl, answer, err);
}

int remote_post(const struct source *s, const char *route, const GArray *params, const char *text,
		size_t len, json_t **answer, struct error *err)
{
	g_autofree char *url = url_for(s->where, route, params);
	g_autoptr(CURL) curl = curl_easy_init();

	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)len);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, text);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_TIMEOUT_S);
	return exchange(s, curl, answer, err);
}

struct sending {
	int fd;
	off_t at, size;
};

/* A file that shrinks meanwhile would leave the collector waiting for the rest. */
static size_t on_read(char *room, size_t size, size_t len, void *ctx)
{
	struct sending *s = ctx;
	ssize_t n = pread(s->fd, room, MIN(len, (size_t)(s->size - s->at)), s->at);

	if (n <= 0)
		return s->at < s->size ? CURL_READFUNC_ABORT : 0;
	s->at += n;
	return (size_t)n;
}

int remote_send(const struct source *s, const char *route, int fd, json_t **answer,
		struct error *err)
{
	g_autofree char *url = g_build_path("/", s->where, "v1", route, NULL);
	g_autoptr(CURL) curl = curl_easy_init();
	struct stat st;

	if (fstat(fd, &st) < 0)
		return error_sys(err, "cannot read it");

	struct sending sending = { fd, 0, st.st_size };
	/* Asking first lets a refusal come before the file is sent. */
	struct curl_slist *headers = curl_slist_append(NULL, "Expect: 100-continue");

	headers = curl_slist_append(headers, "Content-Type: application/octet-stream");
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_POST, 1L);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)st.st_size);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_EXPECT_100_TIMEOUT_MS, CONTINUE_TIMEOUT_MS);
	curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_read);
	curl_easy_setopt(curl, CURLOPT_READDATA, &sending);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, UPLOAD_STALL_TIMEOUT_S);

	int rc = exchange(s, curl, answer, err);
	curl_slist_free_all(headers);
	return rc;
}
