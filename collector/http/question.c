#include "collector/http/question.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"

#define MAX_PARAMS 64
#define MAX_MATCHERS 32
#define MAX_KEYS 32
/* Matching takes memory for each group at each step, and this bounds their nesting too. */
#define MAX_GROUPS 64

static unsigned int count_groups(const char *matcher)
{
	const char *op = matcher + strcspn(matcher, "=!");
	unsigned int groups = 0;

	if (!*op || op[1] != '~')
		return 0;
	for (const char *c = op; *c; c += *c == '\\' && c[1] ? 2 : 1)
		groups += *c == '(';
	return groups;
}

int question_check(const GArray *params, struct error *err)
{
	unsigned int matchers = 0, keys = 0;

	if (params->len > MAX_PARAMS)
		return error_set(err, -E2BIG, "too many parameters: the limit is %d", MAX_PARAMS);
	ARRAY_EACH(const struct param, p, params) {
		g_auto(GStrv) list = strcmp(p->name, "by") == 0 ? text_list(p->value) : NULL;

		keys += list ? g_strv_length(list) : 0;
		if (!g_str_has_suffix(p->name, "label"))
			continue;
		matchers++;
		if (count_groups(p->value) > MAX_GROUPS)
			return error_set(err, -E2BIG,
					 "label: the limit is %d groups in a regular expression, "
					 "nested or not",
					 MAX_GROUPS);
	}
	if (matchers > MAX_MATCHERS)
		return error_set(err, -E2BIG,
				 "label: the limit is %d matchers; join values as K=~a|b",
				 MAX_MATCHERS);
	if (keys > MAX_KEYS)
		return error_set(err, -E2BIG, "by: the limit is %d keys", MAX_KEYS);
	return 0;
}
