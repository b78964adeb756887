#include "collector/http/response.h"

#include "collector/query/json.h"
#include "collector/query/query.h"

struct response response_json(unsigned int status, json_t *owned)
{
	struct response r = { status, "application/json", NULL, json_text(owned, JSON_COMPACT) };

	json_decref(owned);
	return r;
}

struct response response_failure(unsigned int status, const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	return response_json(status, json_pack("{si ss}", "schema", QUERY_SCHEMA, "error", valid));
}
