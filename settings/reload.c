/* Which settings a running agent can change. */
#include "base/array.h"
#include "settings/show.h"

static char *value_of(const struct settings *s, const char *name)
{
	if (!settings_is_list(name))
		return settings_show(s, name);

	GString *items = g_string_new(NULL);

	ARRAY_EACH(const struct given, g, s->given) {
		if (g->value && strcmp(g->name, name) == 0)
			g_string_append_printf(items, "%s,", g->value);
	}
	return g_string_free(items, FALSE);
}

int settings_check_reload(const struct settings *s, const struct settings *next, struct error *err)
{
	static const char *const fixed[] = { "state-dir",      "spool-size",
					     "listen",         "kubernetes-node",
					     "kubernetes-api", "kubernetes-account",
					     "pod-label",      "env-label" };

	for (size_t i = 0; i < G_N_ELEMENTS(fixed); i++) {
		g_autofree char *before = value_of(s, fixed[i]), *after = value_of(next, fixed[i]);

		if (g_strcmp0(before, after) != 0)
			return error_set(err, -EINVAL, "a change of %s takes a restart", fixed[i]);
	}
	return 0;
}
