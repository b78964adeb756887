#include "collector/store/clickhouse/endpoint.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/http.h"
#include "base/lock.h"

#define CONNECT_MS 2000L
#define BUFFER_BYTES (512L << 10)
#define MAX_COMPLAINT_BYTES 400
#define MAX_ROW_BYTES (256 << 20)
/* Without the second, a failure could follow the status 200, and pass for rows. */
#define USUAL_SETTINGS "default_format=RowBinary&wait_end_of_query=1&max_query_size=268435456"

struct transfer {
	CURL *curl;
	struct ch_statement *st;
	size_t piece, sent;
	struct vector received, scratch;
	bool has_enough;
	char reason[CURL_ERROR_SIZE];
};

void ch_endpoint_init(struct ch_endpoint *e, const char *url, const struct ch_login *login)
{
	*e = (struct ch_endpoint){ g_strdup(url), login, PTHREAD_MUTEX_INITIALIZER,
				   g_ptr_array_new_with_free_func(curl_easy_cleanup) };
}

void ch_endpoint_clear(struct ch_endpoint *e)
{
	g_ptr_array_unref(e->idle);
	pthread_mutex_destroy(&e->lock);
	g_free(e->url);
}

static long status_of(const struct transfer *t)
{
	long status = 0;

	curl_easy_getinfo(t->curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static size_t on_send(char *to, size_t size, size_t room, void *transfer)
{
	struct transfer *t = transfer;
	size_t done = 0;

	while (done < room && t->piece < t->st->n_pieces) {
		const struct vector *piece = t->st->pieces[t->piece];
		size_t n = MIN(room - done, piece->len - t->sent);

		if (n)
			memcpy(to + done, (const char *)piece->data + t->sent, n);
		done += n;
		t->sent = (t->sent + n) % MAX(piece->len, 1);
		t->piece += t->sent == 0;
	}
	return done;
}

/* libcurl starts again if a connection that it kept turns out to be closed. */
static int on_rewind(void *transfer, curl_off_t offset, int origin)
{
	struct transfer *t = transfer;

	t->piece = t->sent = 0;
	return offset == 0 ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static void give_rows(struct transfer *t)
{
	struct field row[WIRE_MAX_FIELDS];
	uint8_t *data = t->received.data;
	size_t at = 0, size;

	if (t->st->row_lock)
		pthread_mutex_lock(t->st->row_lock);
	while (!t->has_enough && (size = wire_read_row(data + at, t->received.len - at,
						       t->st->types, row, &t->scratch))) {
		at += size;
		t->st->rows++;
		t->has_enough = !t->st->on_row(t->st->ctx, row);
	}
	if (t->st->row_lock)
		pthread_mutex_unlock(t->st->row_lock);
	t->received.len -= at;
	memmove(data, data + at, t->received.len);
}

static size_t on_receive(char *data, size_t size, size_t len, void *transfer)
{
	struct transfer *t = transfer;

	wire_bytes(&t->received, data, len);
	if (len && t->st->types && status_of(t) == 200)
		give_rows(t);
	return t->has_enough || t->received.len > MAX_ROW_BYTES ? 0 : len;
}

static int on_progress(void *transfer, curl_off_t total, curl_off_t done, curl_off_t up_total,
		       curl_off_t up_done)
{
	const struct ch_statement *st = ((struct transfer *)transfer)->st;

	return (st->stop && *st->stop) || (st->is_away && *st->is_away);
}

static CURL *take_handle(struct ch_endpoint *e)
{
	LOCKED(&e->lock);

	return e->idle->len ? g_ptr_array_steal_index(e->idle, e->idle->len - 1) : curl_easy_init();
}

static void give_back(struct ch_endpoint *e, CURL *curl)
{
	LOCKED(&e->lock);

	curl_easy_reset(curl);
	g_ptr_array_add(e->idle, curl);
}

static void set_connection(CURL *curl, const struct ch_login *login)
{
	http_prepare(curl, login->ca_file);
	/* A proxy in the environment is for the way out, to debuginfod or Pyroscope. */
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_MS);
	curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, BUFFER_BYTES);
	if (login->credentials) {
		const char *colon = strchr(login->credentials, ':');
		g_autofree char *user =
			g_strndup(login->credentials, (size_t)(colon - login->credentials));

		curl_easy_setopt(curl, CURLOPT_USERNAME, user);
		curl_easy_setopt(curl, CURLOPT_PASSWORD, colon + 1);
	}
}

static void set_request(struct transfer *t, const struct ch_endpoint *e)
{
	const struct ch_statement *st = t->st;
	g_autoptr(GString) url = g_string_new(e->url);
	size_t bytes = st->pieces ? 0 : strlen(st->sql);

	g_string_append_printf(url, "/?" USUAL_SETTINGS "%s", st->settings ? st->settings : "");
	if (!st->outside)
		g_string_append_printf(url, "&database=%s", e->login->database);
	if (st->pieces) {
		g_string_append(url, "&query=");
		g_string_append_uri_escaped(url, st->sql, NULL, FALSE);
		for (size_t i = 0; i < st->n_pieces; i++)
			bytes += st->pieces[i]->len;
	}
	curl_easy_setopt(t->curl, CURLOPT_URL, url->str);
	curl_easy_setopt(t->curl, CURLOPT_POSTFIELDS, st->pieces ? NULL : st->sql);
	curl_easy_setopt(t->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)bytes);
	curl_easy_setopt(t->curl, CURLOPT_TIMEOUT_MS,
			 (long)MAX((st->deadline_ns - monotonic_ns()) / MS, 1));
	curl_easy_setopt(t->curl, CURLOPT_READFUNCTION, on_send);
	curl_easy_setopt(t->curl, CURLOPT_READDATA, t);
	curl_easy_setopt(t->curl, CURLOPT_SEEKFUNCTION, on_rewind);
	curl_easy_setopt(t->curl, CURLOPT_SEEKDATA, t);
	http_on_body(t->curl, on_receive, t);
	http_on_progress(t->curl, on_progress, t);
	curl_easy_setopt(t->curl, CURLOPT_ERRORBUFFER, t->reason);
}

/* By the numbers of ClickHouse's ErrorCodes.cpp. */
static int cause_of(long status, const char *complaint)
{
	static const int causes[][2] = {
		{ 158, -E2BIG },     { 159, -ETIME },     { 192, -EACCES },    { 193, -EACCES },
		{ 194, -EACCES },    { 195, -EACCES },    { 202, -EHOSTDOWN }, { 225, -EHOSTDOWN },
		{ 242, -EHOSTDOWN }, { 285, -EHOSTDOWN }, { 286, -EAGAIN },    { 319, -EHOSTDOWN },
		{ 516, -EACCES },    { 999, -EHOSTDOWN },
	};
	const char *code = strstr(complaint, "Code: ");

	for (size_t i = 0; code && i < G_N_ELEMENTS(causes); i++)
		if (strtol(code + strlen("Code: "), NULL, 10) == causes[i][0])
			return causes[i][1];
	return status == 401 ? -EACCES : !code && status >= 502 ? -EHOSTDOWN : -EIO;
}

static int describe_refusal(const struct transfer *t, const char *url, struct error *err)
{
	g_autofree char *complaint =
		g_utf8_make_valid(t->received.len ? t->received.data : "",
				  (gssize)MIN(t->received.len, MAX_COMPLAINT_BYTES));
	int rc = cause_of(status_of(t), complaint);

	g_strchomp(g_strdelimit(complaint, "\r\n", ' '));
	if (rc == -EACCES)
		return error_set(err, rc,
				 "%s refuses the credentials; check --store-credentials: %s", url,
				 complaint);
	return error_set(err, rc, "%s answered HTTP %ld: %s", url, status_of(t), complaint);
}

static int conclude(const struct transfer *t, CURLcode code, const char *url, struct error *err)
{
	if (t->has_enough)
		return 0;
	if (code == CURLE_ABORTED_BY_CALLBACK)
		return t->st->stop && *t->st->stop
			       ? error_set(err, -ECANCELED, "the collector is stopping")
			       : error_set(err, -EHOSTDOWN, "%s has stopped answering", url);
	if (code == CURLE_OPERATION_TIMEDOUT && monotonic_ns() + 10 * MS >= t->st->deadline_ns)
		return error_set(err, -ETIME, "%s did not answer in time", url);
	if (code != CURLE_OK)
		return error_set(err, -EHOSTDOWN, "cannot reach %s: %s", url,
				 *t->reason ? t->reason : curl_easy_strerror(code));
	if (status_of(t) != 200)
		return describe_refusal(t, url, err);
	if (t->received.len)
		return error_set(err, -EIO, "%s does not answer as ClickHouse would", url);
	return 0;
}

int ch_endpoint_run(struct ch_endpoint *e, struct ch_statement *st, struct error *err)
{
	static struct curl_slist expect = { "Expect:" };
	static struct curl_slist headers = { "Content-Type: application/octet-stream", &expect };
	struct transfer t = { take_handle(e), st };

	if (!t.curl)
		return error_set(err, -ENOMEM, "cannot start libcurl");
	set_connection(t.curl, e->login);
	set_request(&t, e);
	curl_easy_setopt(t.curl, CURLOPT_HTTPHEADER, &headers);
	/* libcurl sends a request again if a connection that it had used before is cut. */
	curl_easy_setopt(t.curl, CURLOPT_FRESH_CONNECT, (long)st->is_once);

	int rc = conclude(&t, curl_easy_perform(t.curl), e->url, err);

	give_back(e, t.curl);
	vector_clear(&t.received);
	vector_clear(&t.scratch);
	return rc;
}
