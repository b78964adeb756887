#include "collector/store/selection.h"

#include "base/array.h"

void selection_init(struct selection *s)
{
	*s = (struct selection){ 0, INT64_MAX, ARRAY_OF(struct label_test) };
	g_array_set_clear_func(s->matchers, (GDestroyNotify)label_test_clear);
}

void selection_copy(const struct selection *from, struct selection *to)
{
	selection_init(to);
	to->since_ns = from->since_ns;
	to->until_ns = from->until_ns;
	ARRAY_EACH(const struct label_test, t, from->matchers) {
		struct label_test copy = { g_strdup(t->name), g_strdup(t->value), t->negated,
					   t->regex ? g_regex_ref(t->regex) : NULL };

		g_array_append_val(to->matchers, copy);
	}
}

void selection_clear(struct selection *s)
{
	if (s->matchers)
		g_array_unref(s->matchers);
	s->matchers = NULL;
}

int selection_add(struct selection *s, const char *text, struct error *err)
{
	struct label_test test;
	int rc = label_test_parse(text, &test, err);

	if (rc == 0)
		g_array_append_val(s->matchers, test);
	return rc;
}

void selection_add_equal(struct selection *s, const char *name, const char *value)
{
	struct label_test m = { g_strdup(name), g_strdup(value), false, NULL };

	g_array_append_val(s->matchers, m);
}

bool selection_matches(const struct selection *s, const json_t *labels)
{
	ARRAY_EACH(const struct label_test, m, s->matchers) {
		const char *found = json_string_value(json_object_get(labels, m->name));

		if (!label_test_holds(m, found ? found : ""))
			return false;
	}
	return true;
}
