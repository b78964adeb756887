#include "collector/http/pushes.h"

#include <microhttpd.h>

#include "base/array.h"
#include "base/text.h"
#include "collector/http/question.h"
#include "collector/http/sender.h"
#include "collector/query/query.h"
#include "collector/rollout/order.h"

#define USUAL_HOSTS 1000
#define USUAL_VERSIONS 50

static struct response answer_with(json_t *fields)
{
	json_t *answer = json_pack("{si}", "schema", QUERY_SCHEMA);

	json_object_update_new(answer, fields);
	return response_json(MHD_HTTP_OK, answer);
}

static struct response refuse(int rc, const struct error *err)
{
	return response_refusal(rc == -EBUSY     ? REFUSAL_CONFLICT
				: rc == -ENODATA ? REFUSAL_NO_HOSTS
				: rc == -EIO     ? REFUSAL_STORAGE
						 : REFUSAL_BAD_QUERY,
				"%s", err->text);
}

struct response pushes_offer(struct routes *routes, const struct waiter *waiter, bool is_last)
{
	json_t *offer = helm_offer(routes->helm, waiter->host, waiter->tag, instant_now());

	if (!offer && is_last)
		offer = json_pack("{ss}", "tag", waiter->tag);
	return offer ? answer_with(offer) : (struct response){ 0 };
}

struct response pushes_poll(struct routes *routes, const struct request *request)
{
	json_auto_t *json = json_loadb((char *)request->body->data, request->body->len, 0, NULL);
	g_autoptr(Poll) poll = NULL;
	struct error err;

	if (poll_read(json, &poll, &err) < 0)
		return response_refusal(REFUSAL_BAD_QUERY, "%s", err.text);
	if (request->hosts && sender_check_host(poll->host, request->hosts, &err) < 0)
		return response_refusal(REFUSAL_OTHER_HOST, "%s", err.text);
	if (!limiter_take(routes->pollers, poll->host, monotonic_ns()))
		return routes_refuse_rate(routes->pollers, "polls", poll->host);
	*request->waiter =
		(struct waiter){ g_strdup(poll->host), g_strndup(poll->tag, sizeof(struct words)) };
	if (!g_str_is_ascii(request->waiter->tag))
		*request->waiter->tag = '\0';
	if (helm_poll(routes->helm, g_steal_pointer(&poll), instant_now(), &err) < 0)
		return response_refusal(REFUSAL_QUOTA, "%s", err.text);
	cluster_tell_poll(routes->cluster, request->waiter->host, g_steal_pointer(&json),
			  instant_now());
	return pushes_offer(routes, request->waiter, false);
}

/* A mistyped dry-run or canary must not go to the whole fleet. */
static int check_params(const GArray *params, const struct flag *flags, const char *const *more,
			struct error *err)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	for (; flags && flags->name; flags++)
		g_strv_builder_add(builder, flags->name);
	for (; *more; more++)
		g_strv_builder_add(builder, *more);

	g_auto(GStrv) known = g_strv_builder_end(builder);

	ARRAY_EACH(const struct param, p, params) {
		if (g_strv_contains((const char **)known, p->name))
			continue;

		g_autofree char *hint = text_suggest(p->name, (const char **)known);

		return error_set(err, -EINVAL, "unknown parameter '%s'; %s", p->name, hint);
	}
	return question_check(params, err);
}

static struct response petition(struct routes *routes, const struct request *request,
				bool is_rollback, int64_t number)
{
	const char *name = params_get(request->params, "name");
	struct petition p = { is_rollback,
			      number,
			      { request->params,
				name ? name : "the file",
				request->body->len ? (char *)request->body->data : "",
				request->body->len,
				{ request->token.text, request->client } } };
	json_t *answer = NULL;
	struct error err;
	int rc = routes->cluster ? cluster_petition(routes->cluster, &p, &answer, &err)
				 : petition_answer(routes->helm, &p, instant_now(), &answer, &err);

	return rc < 0 ? refuse(rc, &err) : answer_with(answer);
}

struct response pushes_push(struct routes *routes, const struct request *request)
{
	struct error err;

	if (check_params(request->params, order_flags, (const char *[]){ "name", NULL }, &err) < 0)
		return refuse(-EINVAL, &err);
	return petition(routes, request, false, 0);
}

struct response pushes_rollback(struct routes *routes, const struct request *request)
{
	int64_t number = 0;
	struct error err;

	if (check_params(request->params, NULL, (const char *[]){ "version", NULL }, &err) < 0 ||
	    params_integer(request->params, "", "version", 1, INT32_MAX, &number, &err) < 0)
		return refuse(-EINVAL, &err);
	return petition(routes, request, true, number);
}

struct response pushes_status(struct routes *routes, const struct request *request)
{
	int64_t limit = USUAL_HOSTS;
	struct error err;

	if (check_params(request->params, NULL, (const char *[]){ "limit", NULL }, &err) < 0 ||
	    params_integer(request->params, "", "limit", 0, INT32_MAX, &limit, &err) < 0)
		return refuse(-EINVAL, &err);
	return answer_with(helm_status(routes->helm, (size_t)limit, instant_now()));
}

struct response pushes_history(struct routes *routes, const struct request *request)
{
	int64_t limit = USUAL_VERSIONS, number = 0;
	struct error err;

	if (check_params(request->params, NULL, (const char *[]){ "version", "limit", NULL },
			 &err) < 0 ||
	    params_integer(request->params, "", "limit", 1, INT32_MAX, &limit, &err) < 0 ||
	    params_integer(request->params, "", "version", 1, INT32_MAX, &number, &err) < 0)
		return refuse(-EINVAL, &err);

	json_auto_t *history = helm_history(routes->helm, number, (size_t)limit, instant_now());

	if (number && json_array_size(json_object_get(history, "versions")) == 0)
		return response_refusal(REFUSAL_BAD_QUERY, "there is no version %d", (int)number);
	return answer_with(json_incref(history));
}
