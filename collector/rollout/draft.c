#include "collector/rollout/draft.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/labels.h"
#include "collector/rollout/canaries.h"
#include "collector/rollout/order.h"
#include "settings/push.h"

static void add_change(json_t *changes, const char *name, json_t *before, json_t *after)
{
	if (!json_equal(before, after))
		json_array_append_new(changes, json_pack("{ss sO? sO?}", "setting", name, "before",
							 before, "after", after));
}

static json_t *changes_between(json_t *before, json_t *after)
{
	json_t *changes = json_array(), *value;
	const char *name;

	json_object_foreach(after, name, value)
		add_change(changes, name, json_object_get(before, name), value);
	json_object_foreach(before, name, value) {
		if (!json_object_get(after, name))
			add_change(changes, name, value, NULL);
	}
	return changes;
}

static void add_keys(GHashTable *set, GHashTable *more)
{
	GHashTableIter it;
	void *key;

	for (g_hash_table_iter_init(&it, more); g_hash_table_iter_next(&it, &key, NULL);)
		g_hash_table_add(set, key);
}

/* Returns how many hosts v selects. */
static size_t find_names(const struct scene *s, const struct version *v, struct push_names *names)
{
	size_t hosts = 0;

	MEMBERS_EACH(m, s->members)
	{
		if (!m->poll || !version_selects(v, m->poll))
			continue;
		hosts++;
		add_keys(names->labels, m->poll->labels);
		add_keys(names->labels, m->poll->env_labels);
		names->has_metrics |= m->poll->has_metrics;
	}
	for (guint i = 0; i < s->versions->offered->len; i++) {
		const struct version *other = s->versions->offered->pdata[i];

		if (version_is_burst(v) || strcmp(other->scope, v->scope) != 0)
			names->has_metrics |=
				json_object_get(version_settings(other), "formula") != NULL;
	}
	return hosts;
}

static int check_selector(const struct version *v, size_t hosts, struct error *err)
{
	ARRAY_EACH(const struct label_test, test, v->tests) {
		if (g_strv_contains(builtin_labels, test->name) &&
		    !g_strv_contains((const char *[]){ "host", "cpu_model", NULL }, test->name))
			return error_set(err, -EINVAL,
					 "label: %s belongs to processes; choose hosts by host, "
					 "cpu_model or a label that their agents were given",
					 test->name);
	}
	if (!hosts && version_is_burst(v))
		return error_set(err, -ENODATA,
				 "no host that takes pushes is selected for the burst");
	return 0;
}

static int begin_record(const struct scene *s, const struct push_request *request,
			struct instant now, struct version **out, struct error *err)
{
	g_autofree char *id = g_uuid_string_random();
	json_auto_t *order = NULL;

	if (order_read(request->params, &order, err) < 0)
		return -EINVAL;

	bool has_plan = json_is_object(json_object_get(order, "plan"));
	int64_t for_ns = (int64_t)(number_at(order, "for_seconds") * SECOND);
	json_auto_t *record =
		json_pack("{sI ss ss sn ss sn ss? ss ss sn s{}}", "version",
			  (json_int_t)versions_latest(s->versions) + 1, "id", id, "state",
			  fate_names[has_plan ? FATE_BAKING
				     : for_ns ? FATE_BURSTING
					      : FATE_PROMOTED],
			  "reason", "pushed", format_time(now.unix_ns).text, "ended", "expires",
			  for_ns ? format_time(now.unix_ns + for_ns).text : NULL, "token",
			  request->author.token, "client", request->author.client, "rolled_back_by",
			  "settings");

	json_object_update(record, order);
	json_object_update_new(record, json_pack("{so? s[] s[] s[]}", "stage",
						 has_plan ? json_integer(1) : NULL, "canaries",
						 "stages", "series"));
	return version_read(record, now, out, err) < 0 ? -EINVAL : 0;
}

int draft_version(const struct scene *s, const struct push_request *request, struct instant now,
		  struct version **out, struct error *err)
{
	g_autoptr(GHashTable) labels = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(Version) v = NULL;
	json_auto_t *settings = NULL;
	struct push_names names = { labels };

	if (begin_record(s, request, now, &v, err) < 0)
		return -EINVAL;

	size_t hosts = find_names(s, v, &names);
	const struct version *old =
		version_is_burst(v) ? NULL : versions_standing(s->versions, v->scope);
	int rc = push_parse(request->origin, request->text, request->len, &names, &settings, err);

	if (rc < 0 || (rc = check_selector(v, hosts, err)) < 0)
		return rc;
	if (version_is_burst(v) && json_object_size(settings) == 0)
		return error_set(err, -EINVAL, "a burst needs a setting, such as rate: 999");
	json_object_update_new(v->record,
			       json_pack("{sO so so?}", "settings", settings, "changes",
					 changes_between(version_settings(old), settings),
					 "replaces", old ? json_integer(old->number) : NULL));
	*out = g_steal_pointer(&v);
	return 0;
}

int draft_canaries(const struct scene *s, struct version *v, struct error *err)
{
	const json_t *stages = json_object_get(json_object_get(v->record, "plan"), "stages");

	return stages ? canaries_choose(v, json_array_get(stages, 0), s->versions, s->members,
					s->now_ns, json_object_get(v->record, "canaries"), err)
		      : 0;
}
