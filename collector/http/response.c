#include "collector/http/response.h"

#include "collector/query/json.h"
#include "collector/query/query.h"

struct response response_json(unsigned int status, json_t *owned)
{
	struct response r = { status, "application/json", NULL, json_text(owned, JSON_COMPACT) };

	json_decref(owned);
	return r;
}

struct response response_refusal(enum refusal reason, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);

	char *why = g_utf8_make_valid(text, -1);
	struct response r = response_json(
		refusal_status(reason), json_pack("{si ss}", "schema", QUERY_SCHEMA, "error", why));

	r.refusal = reason;
	r.why = why;
	return r;
}

void response_clear(struct response *r)
{
	g_free(r->body);
	g_free(r->why);
	*r = (struct response){ 0 };
}
