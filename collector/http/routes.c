#include "collector/http/routes.h"

#include <malloc.h>
#include <microhttpd.h>
#include <string.h>

#include "base/clock.h"
#include "base/labels.h"
#include "base/prometheus.h"
#include "batch/codec.h"
#include "batch/envelope.h"
#include "collector/http/pushes.h"
#include "collector/http/question.h"
#include "collector/http/sender.h"
#include "collector/ingest/ingest.h"
#include "collector/query/query.h"
#include "collector/web/page.h"
#include "settings/settings.h"

#define QUERY_PREFIX "/v1/"
#define DEFAULT_AGE_NS HOUR
#define PLAIN_TEXT "text/plain; charset=utf-8"
/* What a batch may take of memory in LANE_INGEST. */
#define USUAL_BATCH_BYTES (8 << 20)

static struct response refuse_batch(struct routes *routes, int rc, const struct error *err)
{
	routes->refused++;
	return response_refusal(rc == -ESTALE     ? REFUSAL_TOO_OLD
				: rc == -EDQUOT   ? REFUSAL_QUOTA
				: rc == -EPERM    ? REFUSAL_OTHER_HOST
				: rc == -EMSGSIZE ? REFUSAL_TOO_LARGE
						  : REFUSAL_BAD_BATCH,
				"%s", err->text);
}

struct response routes_check_length(struct routes *routes, enum body body, uint64_t bytes)
{
	int most = body == BODY_POLL ? POLL_MAX_BYTES : SETTINGS_MAX_FILE_BYTES;
	struct error err;

	if (body == BODY_BATCH && bytes > ENVELOPE_MAX_BYTES)
		return refuse_batch(routes, envelope_oversized(&err), &err);
	if ((body == BODY_POLL || body == BODY_SETTINGS) && bytes > (uint64_t)most)
		return response_refusal(REFUSAL_TOO_LARGE, "the limit is %d KiB for %s", most >> 10,
					body == BODY_POLL ? "a poll" : "settings");
	return (struct response){ 0 };
}

struct response routes_refuse_rate(const struct limiter *l, const char *what, const char *whose)
{
	return response_refusal(REFUSAL_RATE,
				"too many %s from %.255s: the limit is %d a second; slow down, or "
				"raise the collector's --max-rate",
				what, whose, limiter_per_second(l));
}

/* Gives a decoder's place to the next, once. */
static void make_way(void *held)
{
	sem_t *decoders = g_steal_pointer((sem_t **)held);

	if (decoders)
		sem_post(decoders);
}

static struct response store_batch(struct routes *routes, const struct request *request,
				   const struct batch *b, sem_t **held)
{
	const GByteArray *body = request->body;
	struct error err;
	struct postmark postmark;
	bool duplicate;
	int rc = request->hosts ? sender_check(b, request->hosts, &err) : 0;

	if (rc < 0 || (rc = postmark_parse(request->postmark, &postmark, &err)) < 0)
		return refuse_batch(routes, rc, &err);
	if (!limiter_take(routes->senders, batch_host(b), monotonic_ns()))
		return routes_refuse_rate(routes->senders, "batches", batch_host(b));
	rc = ingest(routes->store, b,
		    (struct receipt){ body->len, unix_ns(), &postmark, make_way, held }, &duplicate,
		    &err);
	if (rc == -ESTALE || rc == -EDQUOT || rc == -EMSGSIZE)
		return refuse_batch(routes, rc, &err);
	if (rc < 0) {
		routes->failed++;
		return response_refusal(rc == -EBUSY ? REFUSAL_BUSY : REFUSAL_STORAGE, "%s",
					err.text);
	}
	if (duplicate) {
		routes->duplicate++;
	} else {
		struct beat beat = beat_of(b, &postmark);

		helm_beat(routes->helm, &beat, instant_now());
		cluster_tell_beat(routes->cluster, &beat);
		debuginfod_note_batch(routes->debuginfod, b);
		exports_add(routes->exports, b,
			    &(struct index_source){ shelf_find, routes->shelf });
		routes->stored++;
		routes->samples += b->samples->len;
		routes->bytes += body->len;
	}
	return response_json(MHD_HTTP_OK,
			     json_pack("{si sb}", "schema", QUERY_SCHEMA, "duplicate", duplicate));
}

static struct response post_batch(struct routes *routes, const struct request *request)
{
	size_t room = request->is_large ? BATCH_MAX_MEMORY_BYTES : USUAL_BATCH_BYTES;
	struct response r = { 0 };
	struct batch *b = NULL;
	struct error err;
	sem_t *held = &routes->decoders;

	TEMP_FAILURE_RETRY(sem_wait(held));

	int rc = batch_decode_within(request->body->data, request->body->len, room, &b, &err);

	if (rc == 0)
		r = store_batch(routes, request, b, &held);
	else if (rc != -ENOBUFS)
		r = refuse_batch(routes, rc, &err);
	else if (request->is_large)
		r = refuse_batch(routes, -EMSGSIZE, &err);
	make_way(&held);
	batch_free(b);
	/* The allocator would keep its small pieces, in whichever arena they were. */
	if (request->is_large)
		malloc_trim(0);
	return r;
}

static struct response get_query(struct routes *routes, const struct request *request)
{
	struct query q = { request->path + strlen(QUERY_PREFIX), request->params, unix_ns(),
			   DEFAULT_AGE_NS, &(struct index_source){ shelf_find, routes->shelf } };
	struct error err;
	json_auto_t *answer = NULL;
	int rc = query_run(routes->store, &q, &answer, &err);

	if (label_tests_check(&err) < 0)
		rc = -E2BIG;
	if (rc == 0 && strcmp(q.name, "fleet") == 0)
		json_object_set_new(answer, "agent_upgrades",
				    helm_upgrades(routes->helm, instant_now()));
	if (rc == 0)
		return response_json(MHD_HTTP_OK, g_steal_pointer(&answer));
	if (rc == -ECANCELED || rc == -EHOSTDOWN)
		return response_refusal(rc == -ECANCELED ? REFUSAL_BUSY : REFUSAL_STORAGE, "%s",
					err.text);
	return response_refusal(rc == -EINVAL || rc == -E2BIG || rc == -ETIME
					? REFUSAL_BAD_QUERY
					: REFUSAL_QUERY_FAILED,
				"%s", err.text);
}

static struct response get_health(struct routes *routes, const struct request *request)
{
	return (struct response){ MHD_HTTP_OK, PLAIN_TEXT, NULL, g_strdup("ok\n") };
}

static void put_result(GString *out, const char *name, const char *result, uint64_t count)
{
	prometheus_put(out, name, LABELS("result", result), (double)count);
}

static struct response get_metrics(struct routes *r, const struct request *request)
{
	struct debuginfod_counts asked = debuginfod_counts(r->debuginfod);
	GString *out = g_string_new(NULL);

	prometheus_declare(out, "batches_total", "Batches received, by what became of them.");
	put_result(out, "batches_total", "stored", r->stored);
	put_result(out, "batches_total", "duplicate", r->duplicate);
	put_result(out, "batches_total", "refused", r->refused);
	put_result(out, "batches_total", "failed", r->failed);
	prometheus_put_one(out, "samples_total", "Samples stored.", (double)r->samples);
	prometheus_put_one(out, "batch_bytes_total", "Compressed bytes of the batches stored.",
			   (double)r->bytes);
	prometheus_declare(out, "debuginfod_requests_total", "Requests to debuginfod servers.");
	put_result(out, "debuginfod_requests_total", "fetched", asked.fetched);
	put_result(out, "debuginfod_requests_total", "missed", asked.missed);
	put_result(out, "debuginfod_requests_total", "failed", asked.failed);
	prometheus_put_one(out, "debuginfod_dropped_total",
			   "Build IDs given up to make room for newer ones.",
			   (double)asked.dropped);
	refusals_describe(&r->refusals, out);
	tender_describe(r->tender, out);
	cluster_describe(r->cluster, out);
	helm_describe(r->helm, instant_now(), out);
	exports_describe(r->exports, r->store, request->is_scrape, out);
	return (struct response){ MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", NULL,
				  g_string_free(out, FALSE) };
}

static struct response get_page(struct routes *routes, const struct request *request)
{
	return (struct response){ MHD_HTTP_OK, "text/html; charset=utf-8", NULL, g_strdup(web_page),
				  .policy = web_site_policy };
}

static struct response get_index(struct routes *routes, const struct request *request);

/* There is no route but these, and GET /v1/ lists them all. */
static const struct route table[] = {
	{ "GET", "/v1/report", ROLE_READ, LANE_QUERY, BODY_NONE, get_query,
	  "CPU time and metrics; try ?by=service&since=15m" },
	{ "GET", "/v1/diff", ROLE_READ, LANE_QUERY, BODY_NONE, get_query,
	  "what changed; try ?at=15m" },
	{ "GET", "/v1/flame", ROLE_READ, LANE_QUERY, BODY_NONE, get_query, "the tree of stacks" },
	{ "GET", "/v1/timeline", ROLE_READ, LANE_QUERY, BODY_NONE, get_query, "cores over time" },
	{ "GET", "/v1/overhead", ROLE_READ, LANE_QUERY, BODY_NONE, get_query,
	  "what profiling cost" },
	{ "GET", "/v1/profile", ROLE_READ, LANE_QUERY, BODY_NONE, get_query,
	  "stacks with their modules and every counter, as for pprof" },
	{ "GET", "/v1/labels", ROLE_READ, LANE_QUERY, BODY_NONE, get_query,
	  "labels and their values" },
	{ "GET", "/v1/fleet", ROLE_READ, LANE_QUERY, BODY_NONE, get_query, "hosts" },
	{ "GET", "/v1/config", ROLE_READ, LANE_QUERY, BODY_NONE, pushes_status,
	  "the pushed settings in force, and what each host made of them" },
	{ "GET", "/v1/config/history", ROLE_READ, LANE_QUERY, BODY_NONE, pushes_history,
	  "their versions, with verdicts" },
	{ "GET", "/metrics", ROLE_READ, LANE_METRICS, BODY_NONE, get_metrics,
	  "counters of functions, the fleet and itself, for Prometheus" },
	{ "POST", "/v1/batches", ROLE_INGEST, LANE_INGEST, BODY_BATCH, post_batch,
	  "takes a batch" },
	{ "POST", "/v1/poll", ROLE_INGEST, LANE_NONE, BODY_POLL, pushes_poll,
	  "waits for other settings for an agent" },
	{ "POST", "/v1/config/push", ROLE_ADMIN, LANE_PUSHES, BODY_SETTINGS, pushes_push,
	  "takes settings for the fleet" },
	{ "POST", "/v1/config/rollback", ROLE_ADMIN, LANE_PUSHES, BODY_NONE, pushes_rollback,
	  "takes a version of them back" },
	{ "POST", "/v1/symbols", ROLE_ADMIN, LANE_SYMBOLS, BODY_FILE, NULL, "takes a debug file" },
	{ "GET", "/healthz", ROLE_ANYONE, LANE_NONE, BODY_NONE, get_health, "ok" },
	{ "GET", "/v1/", ROLE_ANYONE, LANE_NONE, BODY_NONE, get_index, "this list" },
	{ "GET", "/", ROLE_ANYONE, LANE_NONE, BODY_NONE, get_page, "the dashboard" },
};

static struct response get_index(struct routes *routes, const struct request *request)
{
	GString *text = g_string_new("Saccade collector " SACCADE_VERSION "\n\n"
				     "Read it with `saccade report URL`, or as JSON. "
				     "Its routes, and their kinds of token:\n");

	for (const struct route *r = table; r < table + G_N_ELEMENTS(table); r++)
		g_string_append_printf(text, "  %-4s %-19s %-7s %s\n", r->method, r->path,
				       role_name(r->role), r->about);
	return (struct response){ MHD_HTTP_OK, PLAIN_TEXT, NULL, g_string_free(text, FALSE) };
}

static const struct route *find_route(const char *path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(table); i++)
		if (strcmp(table[i].path, path) == 0)
			return &table[i];
	return NULL;
}

static struct response admit_query(struct routes *routes, const struct request *request)
{
	struct error err;

	if (!limiter_take(routes->readers, request->client, monotonic_ns()))
		return routes_refuse_rate(routes->readers, "queries", request->client);
	if (question_check(request->params, &err) < 0)
		return response_refusal(REFUSAL_BAD_QUERY, "%s", err.text);
	return (struct response){ 0 };
}

struct response routes_admit(struct routes *routes, const char *method,
			     const struct request *request, const struct visitor *visitor,
			     const struct route **out)
{
	const struct route *route = *out = find_route(request->path);
	struct response r =
		access_check_visitor(routes->access, visitor, route && route->answer == get_page);

	if (r.status)
		return r;
	if (!route)
		return response_refusal(REFUSAL_ROUTE, "no such route; GET /v1/ lists them");
	if (strcmp(route->method, strcmp(method, "HEAD") == 0 ? "GET" : method) != 0) {
		r = response_refusal(REFUSAL_METHOD, "wrong method for this route");
		r.allow = route->method;
		return r;
	}
	r = access_check_role(routes->access, visitor, route->role);
	return r.status || route->lane != LANE_QUERY ? r : admit_query(routes, request);
}
