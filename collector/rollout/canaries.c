#include "collector/rollout/canaries.h"

#include <math.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/fields.h"

struct candidate {
	const char *name, *cpu_model;
	size_t hidden; /* changes that would have no effect on it */
	uint64_t hash;
	double turn;
};

static size_t count_hidden(const struct version *v, const struct versions *versions,
			   const struct poll *host)
{
	g_autoptr(GPtrArray) layers = versions_for(versions, host, false);
	const json_t *change;
	size_t i, hidden = 0;

	json_array_foreach(json_object_get(v->record, "changes"), i, change) {
		const char *name = text_at(change, "setting");
		bool is_hidden = g_hash_table_contains(host->fixed, name);

		for (guint k = 0; k < layers->len; k++)
			is_hidden |= version_compare(v, layers->pdata[k]) < 0 &&
				     json_object_get(version_settings(layers->pdata[k]), name);
		hidden += is_hidden;
	}
	return hidden;
}

static int by_model(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	int order = a->hidden != b->hidden ? COMPARE(a->hidden, b->hidden)
					   : strcmp(a->cpu_model, b->cpu_model);

	return order ? order : COMPARE(a->hash, b->hash);
}

static int by_turn(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	if (a->hidden != b->hidden)
		return COMPARE(a->hidden, b->hidden);
	return a->turn != b->turn ? COMPARE(a->turn, b->turn) : COMPARE(a->hash, b->hash);
}

/* One of each CPU model, the commonest first, and then each by its share. Counts the models. */
static size_t line_up(GArray *candidates)
{
	struct candidate *c = (struct candidate *)(void *)candidates->data;
	size_t models = 0;

	g_array_sort(candidates, by_model);
	for (guint first = 0, end = 0; first < candidates->len; first = end) {
		while (end < candidates->len && c[end].hidden == c[first].hidden &&
		       strcmp(c[end].cpu_model, c[first].cpu_model) == 0)
			end++;
		for (guint i = first; i < end; i++)
			c[i].turn = i == first ? -(double)(end - first)
					       : (i - first + 0.5) / (end - first);
		models += c[first].hidden == c[0].hidden;
	}
	g_array_sort(candidates, by_turn);
	return models;
}

/* A share is rounded down, but grows to cover each CPU model while that leaves half the hosts. */
static size_t size_of(const json_t *stage, size_t hosts, size_t models)
{
	size_t share = (size_t)floor(number_at(stage, "percent") * (double)hosts / 100 + 1e-9);

	if (has_number(stage, "hosts"))
		return (size_t)integer_at(stage, "hosts");
	return MAX(MAX(share, 1), MIN(models, hosts / 2));
}

int canaries_choose(const struct version *v, const json_t *stage, const struct versions *versions,
		    const struct members *members, int64_t now_ns, json_t *chosen,
		    struct error *err)
{
	g_autoptr(GArray) candidates = ARRAY_OF(struct candidate);
	g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
	size_t changes = json_array_size(json_object_get(v->record, "changes")), hosts = 0;

	MEMBERS_EACH(m, members)
	{
		if (!member_is_listening(m, now_ns) || member_is_silent(m, INT64_MIN / 2, now_ns) ||
		    m->poll->refuses_pushes || !version_selects(v, m->poll))
			continue;

		struct candidate c = { m->name, poll_label(m->poll, "cpu_model"),
				       count_hidden(v, versions, m->poll),
				       XXH3_64bits(m->name, strlen(m->name)) };

		hosts++;
		if (c.hidden < changes)
			g_array_append_val(candidates, c);
	}

	size_t size = size_of(stage, hosts, line_up(candidates));

	for (size_t i = 0; i < json_array_size(chosen); i++)
		g_hash_table_add(taken, (void *)text_of(json_array_get(chosen, i)));
	ARRAY_EACH(const struct candidate, c, candidates) {
		if (json_array_size(chosen) < size && !g_hash_table_contains(taken, c->name))
			json_array_append_new(chosen, json_string(c->name));
	}
	if (json_array_size(chosen) > 0)
		return 0;
	return error_set(
		err, -ENODATA, "no host can be a canary: %s",
		hosts ? "on each, a flag, a burst or a narrower push sets all that it changes"
		      : "none that takes pushes is reporting and selected");
}
