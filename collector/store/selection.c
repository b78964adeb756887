#include "collector/store/selection.h"

#include <string.h>

#include "base/array.h"
#include "base/labels.h"

static void matcher_clear(void *p)
{
	struct matcher *m = p;

	g_free(m->name);
	g_free(m->value);
	if (m->regex)
		g_regex_unref(m->regex);
}

void selection_init(struct selection *s)
{
	*s = (struct selection){ 0, INT64_MAX, ARRAY_OF(struct matcher) };
	g_array_set_clear_func(s->matchers, matcher_clear);
}

void selection_clear(struct selection *s)
{
	if (s->matchers)
		g_array_unref(s->matchers);
	s->matchers = NULL;
}

static int compile(const char *pattern, GRegex **out, struct error *err)
{
	g_autofree char *whole = g_strdup_printf("\\A(?:%s)\\z", pattern);
	g_autoptr(GError) why = NULL;
	/* Alone first, so that the message is about what the user typed. */
	g_autoptr(GRegex) typed = g_regex_new(pattern, 0, 0, &why);

	*out = typed ? g_regex_new(whole, G_REGEX_DOTALL, 0, &why) : NULL;
	return *out ? 0 : error_set(err, -EINVAL, "%s", why->message);
}

int selection_add(struct selection *s, const char *text, struct error *err)
{
	const char *op = text + strcspn(text, "=!");
	bool negated = *op == '!';

	if (!*op || (negated && op[1] != '=' && op[1] != '~'))
		return error_set(err, -EINVAL,
				 "cannot read '%s'; write K=V, K!=V, K=~REGEX or K!~REGEX", text);

	bool is_regex = op[1] == '~';
	g_autofree char *name = g_strstrip(g_strndup(text, (size_t)(op - text)));
	const char *value = op + (negated || is_regex ? 2 : 1);
	GRegex *regex = NULL;

	if (label_check_name(name, err) < 0 || (is_regex && compile(value, &regex, err) < 0))
		return -EINVAL;

	struct matcher m = { g_steal_pointer(&name), g_strdup(value), negated, regex };
	g_array_append_val(s->matchers, m);
	return 0;
}

void selection_add_equal(struct selection *s, const char *name, const char *value)
{
	struct matcher m = { g_strdup(name), g_strdup(value), false, NULL };

	g_array_append_val(s->matchers, m);
}

bool selection_matches(const struct selection *s, const json_t *labels)
{
	ARRAY_EACH(const struct matcher, m, s->matchers) {
		const char *found = json_string_value(json_object_get(labels, m->name));
		const char *value = found ? found : "";
		bool same = m->regex ? g_regex_match(m->regex, value, 0, NULL)
				     : strcmp(m->value, value) == 0;

		if (same == m->negated)
			return false;
	}
	return true;
}
