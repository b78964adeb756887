#include "collector/query/tree.h"

#include <string.h>

#include "base/array.h"
#include "base/intern.h"

struct tree_keys {
	struct namer *namer;
	const char *focus;
	GHashTable *numbers; /* the store's function to ours, plus one */
	struct intern *names, *calls;
};

static void function_clear(void *function)
{
	json_decref(((struct tree_function *)function)->name);
	g_free(((struct tree_function *)function)->module);
}

struct tree *tree_new(const struct index_source *indexes, const char *focus)
{
	struct tree *t = g_new(struct tree, 1);

	*t = (struct tree){ ARRAY_OF(struct tree_function), ARRAY_OF(struct tree_frame),
			    g_new(struct tree_keys, 1) };
	*t->keys = (struct tree_keys){ namer_new(indexes), focus, g_hash_table_new(NULL, NULL),
				       intern_new(), intern_new() };
	g_array_set_clear_func(t->functions, function_clear);
	g_array_append_vals(t->frames, &(struct tree_frame){ 0 }, 1);
	return t;
}

static uint32_t number_function(struct tree *t, const struct function_name *f)
{
	struct tree_keys *k = t->keys;
	uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(k->numbers, f));

	if (known)
		return known - 1;

	json_auto_t *name = namer_name(k->namer, f);
	g_autoptr(GString) key = g_string_new(json_string_value(name));
	bool added;

	g_string_append(g_string_append_c(key, 0), f->module);

	uint32_t number = intern_add(k->names, key->str, key->len, &added);
	if (added)
		g_array_append_vals(t->functions,
				    &(struct tree_function){ json_incref(name), g_strdup(f->module),
							     f->kernel },
				    1);
	tree_function(t, number)->focused |= k->focus && namer_is_called(k->namer, f, k->focus);
	g_hash_table_insert(k->numbers, (void *)f, GUINT_TO_POINTER(number + 1));
	return number;
}

int64_t tree_add(struct tree *t, const struct cell *cell)
{
	uint32_t functions[BATCH_MAX_DEPTH], at = 0;
	bool focused = !t->keys->focus;

	for (size_t i = 0; i < cell->depth; i++) {
		functions[i] = number_function(t, cell->stack[i]);
		focused |= tree_function(t, functions[i])->focused;
	}
	if (!focused || t->frames->len > TREE_MAX_FRAMES)
		return -1;
	for (size_t i = cell->depth; i-- > 0;) {
		uint32_t call[] = { at, functions[i] };
		bool added;

		at = intern_add(t->keys->calls, call, sizeof(call), &added) + 1;
		if (added)
			g_array_append_vals(t->frames, &(struct tree_frame){ call[0], call[1] }, 1);
	}
	tree_frame(t, at)->samples += cell->tally.samples;
	tree_frame(t, at)->cpu_ns += cell->tally.cpu_ns;
	return at;
}

void tree_sum(struct tree *t)
{
	for (size_t i = t->frames->len; --i > 0;) {
		const struct tree_frame *f = tree_frame(t, i);

		tree_frame(t, f->caller)->samples += f->samples;
		tree_frame(t, f->caller)->cpu_ns += f->cpu_ns;
	}
}

static int widest_first(const void *a, const void *b)
{
	return COMPARE(*(const double *)b, *(const double *)a);
}

double tree_cutoff_ns(const struct tree *t, size_t most, uint64_t samples)
{
	g_autoptr(GArray) widths = ARRAY_OF(double);

	if (t->frames->len <= most)
		return 0;
	ARRAY_EACH(const struct tree_frame, f, t->frames) {
		if (f->samples >= samples)
			g_array_append_val(widths, f->cpu_ns);
	}
	if (widths->len <= most)
		return 0;
	g_array_sort(widths, widest_first);
	return *ARRAY_AT(widths, double, most);
}

static int last_name_first(const void *pa, const void *pb, void *tree)
{
	const struct tree_function *a = tree_function(tree, *(const uint32_t *)pa),
				   *b = tree_function(tree, *(const uint32_t *)pb);
	int order = strcmp(json_string_value(b->name), json_string_value(a->name));

	return order ? order : strcmp(b->module, a->module);
}

struct links {
	uint32_t callee, sibling; /* the first and the next; or 0 */
};

/* Frames far outnumber functions, so only those are sorted. */
static struct links *link_by_name(const struct tree *t, double cutoff_ns)
{
	struct links *links = g_new0(struct links, t->frames->len);
	g_autofree uint32_t *first_use = g_new0(uint32_t, t->functions->len + 1);
	g_autoptr(GArray) order = ARRAY_OF(uint32_t);

	for (uint32_t i = 1; i < t->frames->len; i++) {
		const struct tree_frame *f = tree_frame(t, i);

		if (f->cpu_ns <= cutoff_ns)
			continue;
		if (!first_use[f->function])
			g_array_append_val(order, f->function);
		links[i].sibling = first_use[f->function];
		first_use[f->function] = i;
	}
	g_array_sort_with_data(order, last_name_first, (void *)t);
	ARRAY_EACH(const uint32_t, function, order) {
		for (uint32_t i = first_use[*function], next; i; i = next) {
			struct links *caller = &links[tree_frame(t, i)->caller];

			next = links[i].sibling;
			links[i].sibling = caller->callee;
			caller->callee = i;
		}
	}
	return links;
}

GArray *tree_walk(const struct tree *t, double cutoff_ns)
{
	g_autofree struct links *links = link_by_name(t, cutoff_ns);
	GArray *walk = ARRAY_OF(uint32_t);
	uint32_t at = 0;

	do {
		g_array_append_val(walk, at);
		if (links[at].callee) {
			at = links[at].callee;
			continue;
		}
		while (at && !links[at].sibling)
			at = tree_frame(t, at)->caller;
		at = links[at].sibling;
	} while (at);
	return walk;
}

void tree_free(struct tree *t)
{
	namer_free(t->keys->namer);
	g_hash_table_unref(t->keys->numbers);
	intern_free(t->keys->names);
	intern_free(t->keys->calls);
	g_free(t->keys);
	g_array_unref(t->functions);
	g_array_unref(t->frames);
	g_free(t);
}
