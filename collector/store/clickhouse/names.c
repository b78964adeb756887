#include "collector/store/clickhouse/names.h"

#include "collector/store/clickhouse/engine.h"
#include "collector/store/clickhouse/parcel.h"

void ch_names_init(struct ch_names *n)
{
	*n = (struct ch_names){ g_hash_table_new_full(NULL, NULL, NULL, g_free),
				g_hash_table_new_full(NULL, NULL, NULL,
						      (GDestroyNotify)json_decref),
				g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
				g_string_chunk_new(16384) };
}

void ch_names_clear(struct ch_names *n)
{
	g_hash_table_unref(n->functions);
	g_hash_table_unref(n->counter_sets);
	g_hash_table_unref(n->places);
	g_string_chunk_free(n->texts);
}

/* A new string; NULL unless it is compiled code. */
static char *place_of(const struct function_name *f)
{
	return g_str_has_prefix(f->module_id, JIT_PREFIX)
		       ? g_strdup_printf("%s\xff%s\xff%" PRIx64, f->module_id, f->module, f->start)
		       : NULL;
}

static bool take_function(void *names, const struct field *row)
{
	struct ch_names *n = names;

	if (g_hash_table_contains(n->functions, GSIZE_TO_POINTER(row[0].u)))
		return true;

	struct function_name f = { g_string_chunk_insert(n->texts, row[1].s),
				   g_string_chunk_insert_const(n->texts, row[2].s), row[3].u,
				   g_string_chunk_insert_const(n->texts, row[4].s), row[5].i };
	char *place = *f.name ? place_of(&f) : NULL;
	const char *other = place ? g_hash_table_lookup(n->places, place) : NULL;

	g_hash_table_insert(n->functions, GSIZE_TO_POINTER(row[0].u), g_memdup2(&f, sizeof(f)));
	/* Code that was replaced can have two names at one start, and then neither is known. */
	if (place)
		g_hash_table_insert(n->places, place,
				    other && strcmp(other, f.name) != 0 ? "" : (void *)f.name);
	return true;
}

static bool take_counter_set(void *names, const struct field *row)
{
	g_hash_table_insert(((struct ch_names *)names)->counter_sets, GSIZE_TO_POINTER(row[0].u),
			    json_loads(row[1].s, 0, NULL));
	return true;
}

static char *set_of(GHashTable *ids, bool of_places)
{
	AUTO_VECTOR struct vector numbers = { 0 };
	GHashTableIter it;
	void *id;

	for (g_hash_table_iter_init(&it, ids); g_hash_table_iter_next(&it, &id, NULL);)
		VECTOR_ADD(&numbers, uint64_t, of_places ? PLACE_OF((uint64_t)id) : (uint64_t)id);
	return sql_numbers(&numbers);
}

void ch_names_read(struct ch_names *n, struct ch_session *s, GHashTable *functions,
		   GHashTable *counter_sets)
{
	g_autofree char *places = set_of(functions, true), *sets = set_of(counter_sets, false);

	if (g_hash_table_size(functions))
		ch_select(s, "issisi", take_function, n,
			  "SELECT id, name, module, start, module_id, kernel FROM functions"
			  " WHERE place IN %s",
			  places);
	if (g_hash_table_size(counter_sets))
		ch_select(s, "is", take_counter_set, n,
			  "SELECT DISTINCT id, counters FROM counter_sets WHERE id IN %s", sets);
}

const struct function_name *ch_function(struct ch_names *n, uint64_t id)
{
	struct function_name *f = g_hash_table_lookup(n->functions, GSIZE_TO_POINTER(id));
	g_autofree char *place = f && !*f->name ? place_of(f) : NULL;
	const char *later = place ? g_hash_table_lookup(n->places, place) : NULL;

	if (later)
		f->name = later;
	return f;
}

json_t *ch_counter_set(const struct ch_names *n, uint64_t id)
{
	return g_hash_table_lookup(n->counter_sets, GSIZE_TO_POINTER(id));
}

struct listing {
	module_fn *fn;
	void *ctx;
};

static bool take_module(void *listing, const struct field *row)
{
	const struct listing *l = listing;

	l->fn(l->ctx, &(struct batch_module){ row[0].s, row[1].s, row[2].i });
	return true;
}

static void list_modules(struct ch_session *s, void *listing)
{
	ch_select(s, "ssi", take_module, listing,
		  "SELECT module_id, module, kernel FROM functions"
		  " GROUP BY module_id, module, kernel ORDER BY max(kept_ns)");
}

int ch_modules(struct store *store, module_fn *fn, void *ctx, struct error *err)
{
	return ch_query((struct ch_store *)store, list_modules, &(struct listing){ fn, ctx }, err);
}
