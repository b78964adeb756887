#include "collector/http/routes.h"

#include <microhttpd.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/token.h"
#include "batch/codec.h"
#include "batch/envelope.h"
#include "collector/http/symbols.h"
#include "collector/ingest/ingest.h"
#include "collector/query/query.h"

#define QUERY_PREFIX "/v1/"
#define DEFAULT_AGE_NS HOUR
#define PLAIN_TEXT "text/plain; charset=utf-8"

static struct response refuse_batch(struct routes *routes, int rc, const struct error *err)
{
	routes->refused++;
	log_warn("refused a batch: %s", err->text);
	if (rc == -ESTALE || rc == -EDQUOT)
		return response_failure(422, err->text);
	return response_failure(rc == -EMSGSIZE ? 413 : MHD_HTTP_BAD_REQUEST, err->text);
}

static struct response post_batch(struct routes *routes, const struct request *request)
{
	const GByteArray *body = request->body;
	g_autoptr(Batch) b = NULL;
	struct error err;
	struct postmark postmark;
	bool duplicate;
	int rc = body ? batch_decode(body->data, body->len, &b, &err) : envelope_oversized(&err);

	if (!b || (rc = postmark_parse(request->postmark, &postmark, &err)) < 0)
		return refuse_batch(routes, rc, &err);
	rc = ingest(routes->store, b, (struct receipt){ body->len, unix_ns(), &postmark },
		    &duplicate, &err);
	if (rc == -ESTALE || rc == -EDQUOT)
		return refuse_batch(routes, rc, &err);
	if (rc < 0) {
		routes->failed++;
		log_warn("%s", err.text);
		return response_failure(MHD_HTTP_SERVICE_UNAVAILABLE, err.text);
	}
	if (duplicate) {
		routes->duplicate++;
	} else {
		debuginfod_note_batch(routes->debuginfod, b);
		routes->stored++;
		routes->samples += b->samples->len;
		routes->bytes += body->len;
	}
	return response_json(MHD_HTTP_OK,
			     json_pack("{si sb}", "schema", QUERY_SCHEMA, "duplicate", duplicate));
}

static struct response get_query(struct routes *routes, const struct request *request)
{
	struct query q = { request->path + strlen(QUERY_PREFIX), request->params, unix_ns(),
			   DEFAULT_AGE_NS, &(struct index_source){ shelf_find, routes->shelf } };
	struct error err;
	json_t *answer;
	int rc = query_run(routes->store, &q, &answer, &err);

	if (rc == 0)
		return response_json(MHD_HTTP_OK, answer);
	if (rc == -EINVAL || rc == -E2BIG)
		return response_failure(MHD_HTTP_BAD_REQUEST, err.text);
	log_warn("a query failed: %s", err.text);
	return response_failure(MHD_HTTP_INTERNAL_SERVER_ERROR, err.text);
}

static struct response get_health(struct routes *routes, const struct request *request)
{
	return (struct response){ MHD_HTTP_OK, PLAIN_TEXT, NULL, g_strdup("ok\n") };
}

static struct response get_metrics(struct routes *r, const struct request *request)
{
	struct debuginfod_counts asked = debuginfod_counts(r->debuginfod);
	char *text = g_strdup_printf(
		"# HELP saccade_batches_total Batches received, by what became of them.\n"
		"# TYPE saccade_batches_total counter\n"
		"saccade_batches_total{result=\"stored\"} %llu\n"
		"saccade_batches_total{result=\"duplicate\"} %llu\n"
		"saccade_batches_total{result=\"refused\"} %llu\n"
		"saccade_batches_total{result=\"failed\"} %llu\n"
		"# HELP saccade_samples_total Samples stored.\n"
		"# TYPE saccade_samples_total counter\n"
		"saccade_samples_total %llu\n"
		"# HELP saccade_batch_bytes_total Compressed bytes of the batches stored.\n"
		"# TYPE saccade_batch_bytes_total counter\n"
		"saccade_batch_bytes_total %llu\n"
		"# HELP saccade_debuginfod_requests_total Requests to debuginfod servers.\n"
		"# TYPE saccade_debuginfod_requests_total counter\n"
		"saccade_debuginfod_requests_total{result=\"fetched\"} %llu\n"
		"saccade_debuginfod_requests_total{result=\"missed\"} %llu\n"
		"saccade_debuginfod_requests_total{result=\"failed\"} %llu\n"
		"# HELP saccade_debuginfod_dropped_total Build IDs given up to make room for newer ones.\n"
		"# TYPE saccade_debuginfod_dropped_total counter\n"
		"saccade_debuginfod_dropped_total %llu\n",
		atomic_load(&r->stored), atomic_load(&r->duplicate), atomic_load(&r->refused),
		atomic_load(&r->failed), atomic_load(&r->samples), atomic_load(&r->bytes),
		asked.fetched, asked.missed, asked.failed, asked.dropped);

	return (struct response){ MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", NULL,
				  text };
}

static struct response get_index(struct routes *routes, const struct request *request)
{
	static const char text[] =
		"Saccade collector " SACCADE_VERSION "\n\n"
		"Read it with `saccade report URL`, or as JSON:\n"
		"  /v1/report    CPU time and metrics; try ?by=service&since=15m\n"
		"  /v1/overhead  what profiling cost\n"
		"  /v1/labels    labels and their values\n"
		"  /v1/fleet     hosts\n";

	return (struct response){ MHD_HTTP_OK, PLAIN_TEXT, NULL, g_strdup(text) };
}

static const struct route {
	const char *method, *path;
	struct response (*answer)(struct routes *routes, const struct request *request);
} table[] = {
	{ "POST", "/v1/batches", post_batch },
	{ "POST", SYMBOLS_PATH, NULL }, /* only other methods come this way */
	{ "GET", "/healthz", get_health },
	{ "GET", "/metrics", get_metrics },
	{ "GET", "/", get_index },
}, query_route = { "GET", NULL, get_query };

static const struct route *find_route(const char *path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(table); i++)
		if (strcmp(table[i].path, path) == 0)
			return &table[i];
	if (g_str_has_prefix(path, QUERY_PREFIX) && query_exists(path + strlen(QUERY_PREFIX)))
		return &query_route;
	return NULL;
}

struct response routes_answer(struct routes *routes, const struct request *request)
{
	const struct route *route = find_route(request->path);
	const char *method = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;

	if (!route)
		return response_failure(MHD_HTTP_NOT_FOUND, "no such route; GET / lists them");
	if (strcmp(route->method, method) != 0) {
		struct response r = response_failure(MHD_HTTP_METHOD_NOT_ALLOWED,
						     "wrong method for this route");

		r.allow = route->method;
		return r;
	}
	if (token_is_wrong(request->authorization, routes->admin_token))
		return response_failure(
			MHD_HTTP_UNAUTHORIZED,
			"wrong token; use admin.token from the collector's data folder, or none");
	return route->answer(routes, request);
}
