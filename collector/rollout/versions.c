#include "collector/rollout/versions.h"

#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/labels.h"

const char *const fate_names[FATES] = { "baking",       "promoted", "rolled_back",
					"inconclusive", "bursting", "expired" };

static int read_selector(struct version *v, struct error *err)
{
	const json_t *selector = json_object_get(v->record, "selector"), *text;
	size_t i;

	g_array_set_clear_func(v->tests, (GDestroyNotify)label_test_clear);
	json_array_foreach(selector, i, text) {
		struct label_test test;

		if (label_test_parse(text_of(text), &test, err) < 0)
			return -EBADMSG;
		g_array_append_val(v->tests, test);
	}
	v->scope = json_is_array(selector) ? json_dumps(selector, JSON_COMPACT) : NULL;
	return v->scope ? 0 : error_set(err, -EBADMSG, "it has no selector");
}

int version_read(json_t *record, struct instant now, struct version **out, struct error *err)
{
	g_autoptr(Version) v = g_new(struct version, 1);
	const json_t *stages = json_object_get(json_object_get(record, "plan"), "stages");
	int64_t expires_ns = 0;

	*v = (struct version){ json_incref(record), integer_at(record, "version"),
			       .tests = ARRAY_OF(struct label_test) };
	while (v->fate < FATES && strcmp(fate_names[v->fate], text_at(record, "state")) != 0)
		v->fate++;
	if (v->fate == FATES || v->number <= 0 || !*text_at(record, "id") ||
	    !json_is_object(version_settings(v)) ||
	    (v->fate == FATE_BAKING && json_array_size(stages) == 0))
		return error_set(err, -EBADMSG, "it is not a version of settings");
	if (read_selector(v, err) < 0 ||
	    (version_is_burst(v) &&
	     parse_time(text_at(record, "expires"), 0, &expires_ns, err) < 0))
		return -EBADMSG;
	/* A clock that was set back must not make a burst longer. */
	v->ends_ns = now.steady_ns + (int64_t)fmin((double)(expires_ns - now.unix_ns),
						   number_at(record, "for_seconds") * SECOND);
	*out = g_steal_pointer(&v);
	return 0;
}

bool version_selects(const struct version *v, const struct poll *host)
{
	struct error unused;

	ARRAY_EACH(const struct label_test, test, v->tests) {
		if (!label_test_holds(test, poll_label(host, test->name))) {
			label_tests_check(&unused);
			return false;
		}
	}
	return label_tests_check(&unused) == 0;
}

bool version_is_burst(const struct version *v)
{
	return has_number(v->record, "for_seconds");
}

static bool names_hosts(const struct version *v)
{
	ARRAY_EACH(const struct label_test, test, v->tests) {
		if (!test->negated && strcmp(test->name, "host") == 0)
			return true;
	}
	return false;
}

int version_compare(const struct version *a, const struct version *b)
{
	int order = COMPARE(version_is_burst(a), version_is_burst(b));

	if (!order && !version_is_burst(a))
		order = names_hosts(a) != names_hosts(b) ? COMPARE(names_hosts(a), names_hosts(b))
							 : COMPARE(a->tests->len, b->tests->len);
	return order ? order : COMPARE(a->number, b->number);
}

json_t *version_settings(const struct version *v)
{
	return v ? json_object_get(v->record, "settings") : NULL;
}

void version_free(struct version *v)
{
	if (!v)
		return;
	json_decref(v->record);
	g_array_unref(v->tests);
	g_free(v->scope);
	g_free(v);
}

void versions_init(struct versions *all)
{
	*all = (struct versions){ g_ptr_array_new_with_free_func((GDestroyNotify)version_free),
				  g_ptr_array_new() };
}

void versions_clear(struct versions *all)
{
	g_ptr_array_unref(all->offered);
	g_ptr_array_unref(all->all);
}

void versions_add(struct versions *all, struct version *v)
{
	g_ptr_array_add(all->all, v);
}

static int winner_last(const void *a, const void *b)
{
	return version_compare(*(struct version *const *)a, *(struct version *const *)b);
}

void versions_put(struct versions *all, struct version *v)
{
	guint at = all->all->len;

	while (at > 0 && ((struct version *)all->all->pdata[at - 1])->number >= v->number)
		at--;
	if (versions_find(all, v->number))
		g_ptr_array_remove_index(all->all, at);
	g_ptr_array_insert(all->all, (gint)at, v);
}

void versions_settle(struct versions *all)
{
	g_autoptr(GHashTable) scopes = g_hash_table_new(g_str_hash, g_str_equal);

	g_ptr_array_set_size(all->offered, 0);
	all->baking = NULL;
	for (guint i = all->all->len; i-- > 0;) {
		struct version *v = all->all->pdata[i];

		if (v->fate == FATE_BAKING && !all->baking)
			all->baking = v;
		v->is_current = v == all->baking || v->fate == FATE_BURSTING ||
				(v->fate == FATE_PROMOTED && g_hash_table_add(scopes, v->scope));
		/* An empty one only takes back what its scope had. */
		if (v->is_current && (v == all->baking || json_object_size(version_settings(v))))
			g_ptr_array_add(all->offered, v);
	}
	g_ptr_array_sort(all->offered, winner_last);
}

void versions_end(struct versions *all, struct version *v, enum fate fate, const char *reason,
		  struct instant now)
{
	v->fate = fate;
	v->is_unsaved = true;
	json_object_update_new(v->record, json_pack("{ss so ss}", "state", fate_names[fate],
						    "reason", json_any_text(reason), "ended",
						    format_time(now.unix_ns).text));
	versions_settle(all);
}

struct version *versions_find(const struct versions *all, int64_t number)
{
	for (guint low = 0, high = all->all->len; low < high;) {
		guint middle = (low + high) / 2;
		struct version *v = all->all->pdata[middle];

		if (v->number == number)
			return v;
		if (v->number < number)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

int64_t versions_latest(const struct versions *all)
{
	return all->all->len ? ((struct version *)all->all->pdata[all->all->len - 1])->number : 0;
}

struct version *versions_standing(const struct versions *all, const char *scope)
{
	for (guint i = all->all->len; i-- > 0;) {
		struct version *v = all->all->pdata[i];

		if (v->fate == FATE_PROMOTED && strcmp(v->scope, scope) == 0)
			return v;
	}
	return NULL;
}

GPtrArray *versions_for(const struct versions *all, const struct poll *host, bool is_canary)
{
	GPtrArray *chosen = g_ptr_array_new();

	for (guint i = 0; i < all->offered->len; i++) {
		struct version *v = all->offered->pdata[i];
		bool is_replaced = is_canary && all->baking && v->fate == FATE_PROMOTED &&
				   strcmp(v->scope, all->baking->scope) == 0;

		if (!is_replaced && (is_canary || v != all->baking) && version_selects(v, host))
			g_ptr_array_add(chosen, v);
	}
	return chosen;
}

struct words offer_tag(const GPtrArray *versions)
{
	uint64_t hash = 0;
	struct words tag;

	for (guint i = 0; i < versions->len; i++) {
		const char *id = text_at(((struct version *)versions->pdata[i])->record, "id");

		hash = XXH3_64bits_withSeed(id, strlen(id), hash);
	}
	g_snprintf(tag.text, sizeof(tag.text), "%016" PRIx64, hash);
	return tag;
}

json_t *offer_layers(const GPtrArray *versions, int64_t now_ns)
{
	json_t *layers = json_array();

	for (guint i = 0; i < versions->len; i++) {
		const struct version *v = versions->pdata[i];
		double left = (double)MAX(v->ends_ns - now_ns, 0) / SECOND;

		json_array_append_new(layers,
				      json_pack("{ss sI ss so so*}", "id", text_at(v->record, "id"),
						"version", (json_int_t)v->number, "scope", v->scope,
						"settings", json_deep_copy(version_settings(v)),
						"seconds_left",
						version_is_burst(v) ? json_real(left) : NULL));
	}
	return layers;
}
