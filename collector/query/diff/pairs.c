#include "collector/query/diff/pairs.h"

#include "base/array.h"

static const struct cost nothing;

const struct row *pair_row(const struct pair *p)
{
	return p->costs[p->costs[AFTER]->row ? AFTER : BEFORE]->row;
}

static const char *text_in(const struct cost *c, const char *key)
{
	return json_string_value(json_object_get(c->row->json, key));
}

static json_t *builds_of(const struct side *s, const struct cost *c)
{
	return json_object_get(s->builds, text_in(c, "module"));
}

/*
 * A new version may rename a file, as libz.so.1.2 to libz.so.1.3. So a named function whose module
 * the other side lacks goes by its name alone, unless several do.
 */
static GHashTable *find_strays(const struct side *s, const struct side *other)
{
	GHashTable *strays = g_hash_table_new(g_str_hash, g_str_equal);
	GHashTableIter all;
	void *value;

	for (g_hash_table_iter_init(&all, s->costs); g_hash_table_iter_next(&all, NULL, &value);) {
		const struct cost *c = value;
		void *name = (void *)text_in(c, "function");

		if (!c->nameless && !builds_of(other, c))
			g_hash_table_insert(strays, name,
					    g_hash_table_contains(strays, name) ? NULL : value);
	}
	return strays;
}

static bool has_own_module(const struct side *s, const struct side *other)
{
	const char *module;
	json_t *ids;

	json_object_foreach(s->builds, module, ids) {
		if (!json_object_get(other->builds, module))
			return true;
	}
	return false;
}

GArray *pairs_match(const struct side sides[SIDES])
{
	g_autoptr(GHashTable) strays_before = find_strays(&sides[BEFORE], &sides[AFTER]);
	g_autoptr(GHashTable) strays_after = find_strays(&sides[AFTER], &sides[BEFORE]);
	GHashTable *strays[] = { strays_before, strays_after };
	GArray *pairs = ARRAY_OF(struct pair);

	for (int side = 0; side < SIDES; side++) {
		const struct side *own = &sides[side], *other = &sides[!side];
		bool may_be_renamed = has_own_module(other, own);
		GHashTableIter all;
		void *value;

		g_hash_table_iter_init(&all, own->costs);
		while (g_hash_table_iter_next(&all, NULL, &value)) {
			const struct cost *c = value;
			const struct cost *twin =
				g_hash_table_lookup(other->costs, c->row->identity);
			json_t *theirs = builds_of(other, c);
			struct pair p = { 0 };

			if (g_hash_table_lookup(strays[side], text_in(c, "function")) == c)
				twin = g_hash_table_lookup(strays[!side], text_in(c, "function"));
			if (twin && side == AFTER)
				continue;
			p.costs[side] = c;
			p.costs[!side] = twin ? twin : &nothing;
			p.unmatched =
				c->nameless &&
				(theirs ? !json_equal(theirs, builds_of(own, c)) : may_be_renamed);
			g_array_append_val(pairs, p);
		}
	}
	return pairs;
}
