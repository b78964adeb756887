#include "collector/query/namer.h"

#include <inttypes.h>
#include <string.h>

/* Each may hold a mapping, and a process may have some 65,000 of those. */
#define MAX_MODULES 4096

struct module {
	GBytes *index;   /* or NULL */
	json_t *unknown; /* the source of its functions that have none */
};

struct namer {
	const struct index_source *indexes;
	GHashTable *modules; /* by ID */
	json_t *in_kernel;
};

static json_t *unknown_source(const char *reason)
{
	return json_pack("{sn sn ss}", "file", "line", "reason", reason);
}

static void module_free(void *p)
{
	struct module *m = p;

	g_bytes_unref(m->index);
	json_decref(m->unknown);
	g_free(m);
}

struct namer *namer_new(const struct index_source *indexes)
{
	struct namer *n = g_new(struct namer, 1);

	*n = (struct namer){ indexes,
			     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, module_free),
			     unknown_source("it is in the kernel") };
	return n;
}

static char *why_unknown(const char *id, GBytes *index)
{
	if (index)
		return index_why_no_line(index);
	if (is_build_id(id))
		return g_strdup_printf("no debug file has the build ID %s", id);
	if (is_content_id(id))
		return g_strdup_printf("no debug file has the ID %s; it has no build ID", id);
	return g_strdup("its code is in no known file");
}

static const struct module *find_module(struct namer *n, const char *id)
{
	struct module *m = g_hash_table_lookup(n->modules, id);

	if (m)
		return m;
	if (g_hash_table_size(n->modules) >= MAX_MODULES)
		g_hash_table_remove_all(n->modules);

	GBytes *index = n->indexes ? n->indexes->find(n->indexes->ctx, id) : NULL;
	g_autofree char *reason = why_unknown(id, index);

	m = g_new(struct module, 1);
	*m = (struct module){ index, unknown_source(reason) };
	g_hash_table_insert(n->modules, g_strdup(id), m);
	return m;
}

/*
 * A nameless function's start is that of its unwind rules, or a bare address, so it may lie inside
 * the real one. The kernel's starts count from a base that no file tells.
 */
static bool look_up(struct namer *n, const struct function_name *f, struct indexed_function *out)
{
	return !f->kernel && index_find(find_module(n, f->module_id)->index, f->start, out) &&
	       (!*f->name || out->start == f->start);
}

/* A new string: module+0xoffset. */
static json_t *namer_place(const struct function_name *f)
{
	return json_sprintf("%s+0x%" PRIx64, f->module, f->start);
}

json_t *namer_name(struct namer *n, const struct function_name *f)
{
	struct indexed_function found;

	if (*f->name)
		return json_string(f->name);
	if (look_up(n, f, &found) && *found.name)
		return json_string(found.name);
	return namer_place(f);
}

bool namer_knows(struct namer *n, const struct function_name *f)
{
	struct indexed_function found;

	return *f->name || (look_up(n, f, &found) && *found.name);
}

bool namer_is_called(struct namer *n, const struct function_name *f, const char *wanted)
{
	json_auto_t *json = namer_name(n, f);
	const char *name = json_string_value(json);

	if (g_str_has_prefix(name, wanted) && strchr("(", name[strlen(wanted)]))
		return true;

	/* What it was called before its debug file came. */
	json_auto_t *before = *f->name ? NULL : namer_place(f);
	return before && strcmp(json_string_value(before), wanted) == 0;
}

json_t *namer_source(struct namer *n, const struct function_name *f)
{
	struct indexed_function found;

	if (look_up(n, f, &found) && *found.file)
		return json_pack("{ss sI}", "file", found.file, "line", (json_int_t)found.line);
	return json_incref(f->kernel ? n->in_kernel : find_module(n, f->module_id)->unknown);
}

void namer_free(struct namer *n)
{
	g_hash_table_unref(n->modules);
	json_decref(n->in_kernel);
	g_free(n);
}
