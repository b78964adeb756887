#include "settings/push.h"

#include "base/array.h"
#include "base/fields.h"
#include "metrics/topdown.h"
#include "settings/show.h"

#define ORIGIN "pushed version "

static int check_metrics(const struct settings *s, struct error *err)
{
	g_autoptr(GPtrArray) events =
		g_ptr_array_new_with_free_func((GDestroyNotify)listed_event_free);
	g_autoptr(GPtrArray) chosen = g_ptr_array_new();
	g_autoptr(Library) library = library_new();

	topdown_define("", "cpu", library, events);
	for (guint i = 0; i < s->definitions->len; i++)
		library_borrow(library, s->definitions->pdata[i]);
	ARRAY_EACH(const struct mention, m, s->metrics) {
		if (library_select(library, m->name, chosen, err) < 0)
			return error_wrap(err, -EINVAL, "%s", m->place);
	}
	return 0;
}

static int check(struct settings *s, const struct push_names *names, struct error *err)
{
	ARRAY_EACH(const struct rule, rule, s->rules) {
		if (g_hash_table_contains(names->labels, rule->test.name))
			g_hash_table_insert(s->labels, g_strdup(rule->test.name), NULL);
	}
	if (settings_check(s, err) < 0)
		return -EINVAL;
	return names->has_metrics ? 0 : check_metrics(s, err);
}

static char *tidy_formula(const char *value)
{
	g_auto(GStrv) pair = g_strsplit(value, "=", 2);

	return g_strconcat(g_strstrip(pair[0]), "=", g_strstrip(pair[1]), NULL);
}

static json_t *list_of(const struct settings *s, const char *name)
{
	const GArray *mentions = strcmp(name, "events") == 0    ? s->events
				 : strcmp(name, "metrics") == 0 ? s->metrics
								: NULL;
	json_t *list = json_array();

	for (guint i = 0; mentions && i < mentions->len; i++)
		json_array_append_new(list,
				      json_string(ARRAY_AT(mentions, struct mention, i)->name));
	ARRAY_EACH(const struct given, g, s->given) {
		if (mentions || !g->value || strcmp(g->name, name) != 0)
			continue;

		g_autofree char *item =
			strcmp(name, "formula") == 0 ? tidy_formula(g->value) : g_strdup(g->value);

		json_array_append_new(list, json_string(item));
	}
	return list;
}

int push_parse(const char *origin, const char *text, size_t len, const struct push_names *names,
	       json_t **settings, struct error *err)
{
	AUTO_SETTINGS struct settings s = { 0 };

	settings_init(&s);
	s.is_push = true;
	if (settings_read(&s, origin, text, len, err) < 0 || check(&s, names, err) < 0)
		return -EINVAL;
	/* A file that came out empty by mistake must not take a fleet's settings back. */
	if (!s.line)
		return error_set(err, -EINVAL,
				 "%s has no settings; to take all pushed ones back, write {}",
				 origin);
	*settings = json_object();
	ARRAY_EACH(const struct given, g, s.given) {
		g_autofree char *value =
			settings_is_list(g->name) ? NULL : settings_show(&s, g->name);

		if (!json_object_get(*settings, g->name))
			json_object_set_new(*settings, g->name,
					    value ? json_string(value) : list_of(&s, g->name));
	}
	return 0;
}

/* Any one inclusion admits a sample, so a pushed one would widen what the host has chosen. */
static bool fixes(const struct given *g)
{
	if (strcmp(g->name, "include") == 0)
		return g->value != NULL;
	return !g->file && !g_strv_contains((const char *[]){ "exclude", "formula", "budget",
							      "memory-limit", NULL },
					    g->name);
}

json_t *push_fixed(const struct settings *local)
{
	g_autofree struct flag *pushable = settings_flags(FOR_PUSH);
	json_t *names = json_array();

	ARRAY_EACH(const struct given, g, local->given) {
		if (fixes(g) && flags_include(pushable, g->name) && !has_text(names, g->name))
			json_array_append_new(names, json_string(g->name));
	}
	return names;
}

static int set_value(struct settings *s, const char *name, const json_t *value, struct error *err)
{
	bool is_list = json_is_array(value) && settings_is_list(name);
	const json_t *item;
	size_t i;

	settings_replace(s, name);
	if (!is_list)
		return settings_set(s, name, text_of(value), err);
	json_array_foreach(value, i, item) {
		if (settings_set(s, name, text_of(item), err) < 0)
			return -EINVAL;
	}
	return json_array_size(value) ? 0 : settings_set(s, name, NULL, err);
}

/* Takes back the value that was just set, if it raised a ceiling. */
static bool hold_ceilings(struct settings *s, const struct settings *local, unsigned int cpus)
{
	uint64_t most = settings_memory_limit(local, cpus);

	if (local->budget.amount > 0 &&
	    budget_in_cores(s->budget, cpus) > budget_in_cores(local->budget, cpus))
		s->budget = local->budget;
	else if (most && settings_memory_limit(s, cpus) > most)
		s->memory_limit = local->memory_limit;
	else
		return false;
	g_array_set_size(s->given, s->given->len - 1);
	return true;
}

static bool is_covered(const json_t *layers, size_t i, const char *name)
{
	while (++i < json_array_size(layers))
		if (json_object_get(json_object_get(json_array_get(layers, i), "settings"), name))
			return true;
	return false;
}

static int apply_layer(const struct settings *local, const json_t *layers, size_t i,
		       unsigned int cpus, struct settings *s, json_t *overridden, struct error *err)
{
	const json_t *layer = json_array_get(layers, i);
	json_int_t version = integer_at(layer, "version");
	g_autofree char *origin = g_strdup_printf(ORIGIN "%" JSON_INTEGER_FORMAT, version);
	json_auto_t *fixed = push_fixed(local);
	const char *name;
	json_t *value;
	int rc = local->refuses_pushes ? error_set(err, -EINVAL, "this host refuses pushes") : 0;

	s->file = origin;
	s->line = 0;
	json_object_foreach(json_object_get(layer, "settings"), name, value) {
		if (rc < 0 || is_covered(layers, i, name))
			continue;
		if (has_text(fixed, name) ||
		    ((rc = set_value(s, name, value, err)) == 0 && hold_ceilings(s, local, cpus)))
			json_array_append_new(overridden, json_pack("{sI ss}", "version", version,
								    "setting", name));
	}
	s->file = NULL;
	/* A burst's number stands even if it is the older, so that no canary is judged by it. */
	if (push_is_burst(layer) || (uint64_t)version > s->config_version)
		s->config_version = (uint64_t)version;
	return rc < 0 ? error_wrap(err, -EINVAL, "%s", origin) : 0;
}

int push_apply(const struct settings *local, const json_t *layers, unsigned int cpus,
	       struct settings *out, json_t *overridden, struct error *err)
{
	settings_copy(out, local);
	out->is_push = true;
	for (size_t i = 0; i < json_array_size(layers); i++)
		if (apply_layer(local, layers, i, cpus, out, overridden, err) < 0)
			return -EINVAL;
	/* The later of two definitions counts, and a flag's must. */
	for (guint i = 0; json_array_size(layers) && i < local->definitions->len; i++) {
		struct metric *m = local->definitions->pdata[i];

		if (g_strcmp0(m->origin, "formula") == 0)
			g_ptr_array_add(out->definitions, metric_share(m));
	}
	return settings_check(out, err);
}

json_int_t push_blamed(const struct error *err)
{
	const char *origin = strstr(err->text, ORIGIN);

	return origin ? g_ascii_strtoll(origin + strlen(ORIGIN), NULL, 10) : 0;
}

bool push_is_burst(const json_t *layer)
{
	return has_number(layer, "seconds_left");
}
