/* Which labels there are, and their values. */
#include "collector/query/answers.h"

struct search {
	json_t *found;
	const char *enough;
};

static bool add_set(void *ctx, json_t *labels)
{
	const struct search *s = ctx;
	const char *name;
	json_t *value;

	json_object_foreach(labels, name, value) {
		if (!json_object_get(s->found, name))
			json_object_set_new(s->found, name, json_object());
		json_object_set_new(json_object_get(s->found, name), json_string_value(value),
				    json_true());
	}
	return !s->enough || !json_object_get(labels, s->enough);
}

int find_labels(const struct question *q, const char *enough, json_t **out, struct error *err)
{
	json_auto_t *found = json_object();
	int rc = q->store->ops->label_sets(q->store, q->selection, add_set,
					   &(struct search){ found, enough }, err);

	if (rc == 0)
		*out = json_incref(found);
	return rc;
}

int answer_labels(const struct question *q, json_t *answer, struct error *err)
{
	json_auto_t *found = NULL;
	int rc = find_labels(q, NULL, &found, err);

	if (rc < 0)
		return rc;

	g_autofree const char **names = sorted_keys(found);
	json_t *labels = json_object();

	for (const char **name = names; *name; name++) {
		g_autofree const char **values = sorted_keys(json_object_get(found, *name));
		json_t *list = json_array();

		for (const char **value = values; *value; value++)
			json_array_append_new(list, json_string(*value));
		json_object_set_new(labels, *name, list);
	}
	json_object_set_new(answer, "labels", labels);
	return 0;
}
