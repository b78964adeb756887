#include "collector/export/courier.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "base/http.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/prometheus.h"
#include "base/token.h"
#include "collector/export/pyroscope.h"

#define ROUTE "push.v1.PusherService/Push"
#define QUEUE_BYTES (32 << 20)
#define TIMEOUT_S 30L
#define LONGEST_WAIT_NS (30 * SECOND)
/* For what is queued at a stop. */
#define GRACE_NS (2 * SECOND)
#define MOST_SHOWN 300

enum outcome {
	SENT,
	REFUSED,
	DROPPED,
	AGAIN,
};
static const char *const outcome_names[AGAIN] = { "sent", "refused", "dropped" };

struct queued {
	GBytes *request;
	size_t unpacked_bytes;
};

struct courier {
	struct courier_opts opts;
	CURL *curl;
	struct curl_slist *headers;
	pthread_t thread;
	int64_t quiet_until_ns;
	_Atomic int64_t stop_ns; /* 0 until it is told to */

	pthread_mutex_t lock; /* for what follows */
	pthread_cond_t changed;
	GQueue queue;
	size_t bytes;
	uint64_t profiles[AGAIN];
};

static GBytes *pop(struct courier *c)
{
	g_autofree struct queued *q = g_queue_pop_head(&c->queue);

	c->bytes -= g_bytes_get_size(q->request);
	return q->request;
}

void courier_take(void *courier, GBytes *request, size_t unpacked_bytes)
{
	struct courier *c = courier;
	LOCKED(&c->lock);

	g_queue_push_tail(&c->queue, g_memdup2(&(struct queued){ request, unpacked_bytes },
					       sizeof(struct queued)));
	for (c->bytes += g_bytes_get_size(request); c->bytes > QUEUE_BYTES; c->profiles[DROPPED]++)
		g_bytes_unref(pop(c));
	pthread_cond_signal(&c->changed);
}

/* As many as one request may hold, or a round trip for each would set the pace. 0 at the end. */
static unsigned int gather(struct courier *c, GByteArray *body)
{
	unsigned int profiles = 0;
	LOCKED(&c->lock);

	while (!c->queue.length && !c->stop_ns)
		pthread_cond_wait(&c->changed, &c->lock);
	g_byte_array_set_size(body, 0);
	for (size_t unpacked = 0; c->queue.length; profiles++) {
		unpacked += ((struct queued *)g_queue_peek_head(&c->queue))->unpacked_bytes;
		if (profiles && unpacked > PYROSCOPE_PROFILE_BYTES)
			break;

		g_autoptr(GBytes) request = pop(c);

		g_byte_array_append(body, g_bytes_get_data(request, NULL),
				    (guint)g_bytes_get_size(request));
	}
	return profiles;
}

static size_t on_data(char *data, size_t size, size_t len, void *ctx)
{
	GString *said = ctx;

	g_string_append_len(said, data, (gssize)MIN(len, MOST_SHOWN - said->len));
	return len;
}

static int is_overdue(void *courier, curl_off_t total, curl_off_t done, curl_off_t up_total,
		      curl_off_t up_done)
{
	const struct courier *c = courier;

	return c->stop_ns && monotonic_ns() > c->stop_ns + GRACE_NS;
}

/* Before each request, so that a token can be rotated. */
static int read_token(struct courier *c, struct error *err)
{
	g_autofree char *token = NULL;

	if (!c->opts.token_file)
		return 0;
	if (token_read(c->opts.token_file, &token, err) < 0)
		return error_wrap(err, -EIO, "pyroscope");
	curl_easy_setopt(c->curl, CURLOPT_HTTPAUTH,
			 c->opts.user ? CURLAUTH_BASIC : CURLAUTH_BEARER);
	curl_easy_setopt(c->curl, CURLOPT_USERNAME, c->opts.user);
	curl_easy_setopt(c->curl, c->opts.user ? CURLOPT_PASSWORD : CURLOPT_XOAUTH2_BEARER, token);
	return 0;
}

static enum outcome post(struct courier *c, const GByteArray *body, struct error *err)
{
	g_autoptr(GString) said = g_string_new(NULL);
	long status = 0;

	if (read_token(c, err) < 0)
		return AGAIN;
	curl_easy_setopt(c->curl, CURLOPT_POSTFIELDS, body->data);
	curl_easy_setopt(c->curl, CURLOPT_POSTFIELDSIZE, (long)body->len);
	curl_easy_setopt(c->curl, CURLOPT_WRITEDATA, said);

	CURLcode code = curl_easy_perform(c->curl);

	curl_easy_getinfo(c->curl, CURLINFO_RESPONSE_CODE, &status);
	if (code != CURLE_OK) {
		error_format(err, "%s", curl_easy_strerror(code));
		return AGAIN;
	}
	error_format(err, "HTTP %ld %s", status, g_strstrip(said->str));
	if (status == 200)
		return SENT;
	return status >= 500 || status == 429 || status == 401 || status == 408 ? AGAIN : REFUSED;
}

static void rest(struct courier *c, int64_t wait_ns)
{
	int64_t wake_ns = monotonic_ns() + wait_ns;
	LOCKED(&c->lock);

	while (!c->stop_ns && monotonic_ns() < wake_ns)
		pthread_cond_timedwait(&c->changed, &c->lock,
				       &(struct timespec){ wake_ns / SECOND, wake_ns % SECOND });
}

static enum outcome deliver(struct courier *c, const GByteArray *body)
{
	for (int64_t wait_ns = SECOND / 2;; wait_ns = MIN(2 * wait_ns, LONGEST_WAIT_NS)) {
		struct error err;
		enum outcome outcome = post(c, body, &err);

		if (outcome != SENT && monotonic_ns() > c->quiet_until_ns) {
			log_warn("cannot forward to Pyroscope: %s; %s", err.text,
				 outcome == AGAIN ? "trying again" : "those profiles are given up");
			c->quiet_until_ns = monotonic_ns() + MINUTE;
		}
		if (outcome != AGAIN || c->stop_ns)
			return outcome == AGAIN ? DROPPED : outcome;
		rest(c, wait_ns);
	}
}

static void *run(void *courier)
{
	struct courier *c = courier;
	g_autoptr(GByteArray) body = g_byte_array_new();

	for (unsigned int profiles; (profiles = gather(c, body));) {
		enum outcome outcome = is_overdue(c, 0, 0, 0, 0) ? DROPPED : deliver(c, body);
		LOCKED(&c->lock);

		c->profiles[outcome] += profiles;
	}
	return NULL;
}

static void set_up(struct courier *c)
{
	g_autofree char *url = g_build_path("/", c->opts.url, ROUTE, NULL);
	g_autofree char *tenant = g_strconcat("X-Scope-OrgID: ", c->opts.tenant, NULL);

	c->headers = curl_slist_append(NULL, "Content-Type: application/proto");
	c->headers = curl_slist_append(c->headers, "Expect:");
	if (c->opts.tenant)
		c->headers = curl_slist_append(c->headers, tenant);
	curl_easy_setopt(c->curl, CURLOPT_URL, url);
	curl_easy_setopt(c->curl, CURLOPT_HTTPHEADER, c->headers);
	http_prepare(c->curl, c->opts.ca_file);
	curl_easy_setopt(c->curl, CURLOPT_TIMEOUT, TIMEOUT_S);
	curl_easy_setopt(c->curl, CURLOPT_WRITEFUNCTION, on_data);
	http_on_progress(c->curl, is_overdue, c);
}

static void courier_free(struct courier *c)
{
	curl_easy_cleanup(c->curl);
	curl_slist_free_all(c->headers);
	pthread_cond_destroy(&c->changed);
	pthread_mutex_destroy(&c->lock);
	g_free(c);
}

int courier_start(const struct courier_opts *opts, struct courier **out, struct error *err)
{
	struct courier *c = g_new0(struct courier, 1);
	pthread_condattr_t monotonic;

	c->opts = *opts;
	c->curl = curl_easy_init();
	pthread_mutex_init(&c->lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&c->changed, &monotonic);
	set_up(c);

	int rc = read_token(c, err);

	if (rc == 0 && (errno = pthread_create(&c->thread, NULL, run, c)))
		rc = error_sys(err, "cannot start a thread");
	if (rc < 0)
		courier_free(c);
	else
		*out = c;
	return rc;
}

void courier_describe(struct courier *c, GString *out)
{
	LOCKED(&c->lock);

	prometheus_declare(out, "pyroscope_profiles_total",
			   "Profiles to forward, by what became of them.");
	for (enum outcome o = 0; o < AGAIN; o++)
		prometheus_put(out, "pyroscope_profiles_total", LABELS("result", outcome_names[o]),
			       (double)c->profiles[o]);
	prometheus_put_one(out, "pyroscope_queue_bytes", "What waits to be forwarded.",
			   (double)c->bytes);
}

void courier_stop(struct courier *c)
{
	pthread_mutex_lock(&c->lock);
	c->stop_ns = monotonic_ns();
	pthread_cond_signal(&c->changed);
	pthread_mutex_unlock(&c->lock);
	pthread_join(c->thread, NULL);
	if (c->profiles[DROPPED])
		log_warn("%" G_GUINT64_FORMAT " profiles never reached Pyroscope",
			 c->profiles[DROPPED]);
	courier_free(c);
}
