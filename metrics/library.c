#include "metrics/library.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "metrics/cpuid.h"

struct library {
	GHashTable *by_name; /* to an array of definitions, the latest first */
	GPtrArray *names, *owned;
};

struct library *library_new(void)
{
	struct library *l = g_new(struct library, 1);

	*l = (struct library){
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
				      (GDestroyNotify)g_ptr_array_unref),
		g_ptr_array_new(),
		g_ptr_array_new_with_free_func((GDestroyNotify)metric_free),
	};
	for (const struct builtin_metric *b = builtin_metrics; b->name; b++)
		library_add(l,
			    metric_new(&(struct metric_source){ b->name, b->formula, b->about }));
	return l;
}

void library_add(struct library *l, struct metric *m)
{
	m->builtin = true;
	g_ptr_array_add(l->owned, m);
	library_borrow(l, m);
}

void library_borrow(struct library *l, const struct metric *m)
{
	GPtrArray *all = g_hash_table_lookup(l->by_name, m->name);

	if (!all) {
		g_hash_table_insert(l->by_name, m->name, all = g_ptr_array_new());
		g_ptr_array_add(l->names, m->name);
	}
	g_ptr_array_insert(all, 0, (void *)m);
}

const struct metric *library_find(const struct library *l, const char *name, const char *pmu)
{
	const GPtrArray *all = g_hash_table_lookup(l->by_name, name);

	for (guint i = 0; all && i < all->len; i++)
		if (pmu_matches(((const struct metric *)all->pdata[i])->pmu, pmu))
			return all->pdata[i];
	return all ? all->pdata[0] : NULL;
}

const GPtrArray *library_names(const struct library *l)
{
	return l->names;
}

/* Collects every name and group that it passes, for a suggestion. */
static bool answers_to(const GPtrArray *definitions, const char *word, GPtrArray *seen)
{
	const struct metric *m = definitions->pdata[0];
	bool found = g_ascii_strcasecmp(m->name, word) == 0;

	g_ptr_array_add(seen, m->name);
	for (guint i = 0; i < definitions->len; i++) {
		for (char **group = ((struct metric *)definitions->pdata[i])->groups; *group;
		     group++) {
			found |= g_ascii_strcasecmp(*group, word) == 0;
			g_ptr_array_add(seen, *group);
		}
	}
	return found;
}

int library_select(const struct library *l, const char *word, GPtrArray *names, struct error *err)
{
	g_autoptr(GPtrArray) seen = g_ptr_array_new();
	bool exact = g_hash_table_contains(l->by_name, word), found = false;

	for (guint i = 0; i < l->names->len; i++) {
		const char *name = l->names->pdata[i];

		if (exact ? strcmp(name, word) == 0
			  : answers_to(g_hash_table_lookup(l->by_name, name), word, seen)) {
			array_add_once(names, name);
			found = true;
		}
	}
	if (found)
		return 0;
	g_ptr_array_add(seen, NULL);

	g_autofree char *hint = text_suggest(word, (const char **)seen->pdata);
	return error_set(err, -EINVAL, "unknown metric '%s'; %s", word, hint);
}

void library_free(struct library *l)
{
	if (!l)
		return;
	g_hash_table_unref(l->by_name);
	g_ptr_array_unref(l->names);
	g_ptr_array_unref(l->owned);
	g_free(l);
}
