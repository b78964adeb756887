#include "base/labels.h"

#include <string.h>

#include "base/text.h"

const char *const builtin_labels[] = { "host", "cpu_model", "service", "container",
				       "pod",  "process",   "thread",  NULL };
const char *const kubernetes_labels[] = { "namespace",     "pod",     "container", "workload",
					  "workload_kind", "version", "service",   NULL };

/* Rows carry their labels as fields, beside these. */
static const char *const row_fields[] = {
	"function", "leaf",          "module",  "leaf_module", "stack",
	"time",     "samples",       "share",   "cpu_seconds", "kernel_share",
	"windows",  "valid_windows", "metrics", NULL,
};

int label_check_name(const char *name, struct error *err)
{
	size_t len = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-/");

	if (len == 0 || len > LABEL_MAX_NAME || name[len] || g_ascii_isdigit(name[0]))
		return error_set(err, -EINVAL,
				 "'%.80s' cannot name a label; use up to %d letters, digits and "
				 "_ . - /, starting with a letter",
				 name, LABEL_MAX_NAME);
	if (g_strv_contains(row_fields, name))
		return error_set(err, -EINVAL, "'%s' names a column of reports, not a label", name);
	return 0;
}

char *label_value_of(const char *text, size_t len)
{
	return text_valid_within(text, len, LABEL_MAX_VALUE);
}

/* PCRE's own limits would let one match take seconds, and gigabytes. */
#define MATCH_LIMITS "(*LIMIT_MATCH=1000000)(*LIMIT_RECURSION=20000)"

static _Thread_local bool gave_up;

static int compile(const char *pattern, GRegex **out, struct error *err)
{
	g_autofree char *whole = g_strdup_printf(MATCH_LIMITS "\\A(?:%s)\\z", pattern);
	g_autoptr(GError) why = NULL;
	/* Alone first, so that the message is about what the user typed. */
	g_autoptr(GRegex) typed = g_regex_new(pattern, 0, 0, &why);

	*out = typed ? g_regex_new(whole, G_REGEX_DOTALL, 0, &why) : NULL;
	return *out ? 0 : error_set(err, -EINVAL, "%s", why->message);
}

int label_test_parse(const char *text, struct label_test *out, struct error *err)
{
	const char *op = text + strcspn(text, "=!");
	bool negated = *op == '!';

	if (!*op || (negated && op[1] != '=' && op[1] != '~') || !g_utf8_validate(text, -1, NULL))
		return error_set(err, -EINVAL,
				 "cannot read '%s'; write K=V, K!=V, K=~REGEX or K!~REGEX", text);

	bool is_regex = op[1] == '~';
	g_autofree char *name = g_strstrip(g_strndup(text, (size_t)(op - text)));
	const char *value = op + (negated || is_regex ? 2 : 1);
	GRegex *regex = NULL;

	if (label_check_name(name, err) < 0 || (is_regex && compile(value, &regex, err) < 0))
		return -EINVAL;
	*out = (struct label_test){ g_steal_pointer(&name), g_strdup(value), negated, regex };
	return 0;
}

bool label_test_holds(const struct label_test *test, const char *value)
{
	g_autofree char *valid = g_utf8_make_valid(value, -1);
	g_autoptr(GError) why = NULL;
	bool same = test->regex ? g_regex_match_full(test->regex, valid, -1, 0, 0, NULL, &why)
				: strcmp(test->value, valid) == 0;

	gave_up |= why != NULL;
	return same != test->negated;
}

int label_tests_check(struct error *err)
{
	if (!gave_up)
		return 0;
	gave_up = false;
	return error_set(err, -E2BIG,
			 "label: a regular expression backtracks too much; the limit is a million "
			 "steps for each value, so avoid a repeat within a repeat");
}

void label_test_clear(struct label_test *test)
{
	g_free(test->name);
	g_free(test->value);
	if (test->regex)
		g_regex_unref(test->regex);
}
