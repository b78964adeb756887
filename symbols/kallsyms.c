#include "symbols/kallsyms.h"

#include <stdlib.h>
#include <string.h>

#define PAGE_MASK UINT64_C(4095)

struct parser {
	GPtrArray *parts;
	struct symtab *bpf;
	uint64_t vmap_lock;
	GArray *ends; /* of each part's text */
	guint current;
	uint32_t line;
	uint64_t highest; /* of the kernel's own symbols, text or not */
};

static void part_free(void *p)
{
	struct kernel_part *part = p;

	symtab_free(part->symbols);
	g_free(part->module);
	g_free(part);
}

static gboolean is_module(const void *part, const void *module)
{
	return g_strcmp0(((const struct kernel_part *)part)->module, module) == 0;
}

static struct kernel_part *enter_part(struct parser *p, const char *module)
{
	bool same = p->current < p->parts->len && is_module(p->parts->pdata[p->current], module);

	if (!same && !g_ptr_array_find_with_equal_func(p->parts, module, is_module, &p->current)) {
		struct kernel_part *part = g_new(struct kernel_part, 1);

		*part = (struct kernel_part){ g_strdup(module), UINT64_MAX, symtab_new() };
		p->current = p->parts->len;
		g_ptr_array_add(p->parts, part);
		g_array_set_size(p->ends, p->parts->len);
	}
	return p->parts->pdata[p->current];
}

/* "ffffffff81000000 T name", with "\t[module]" after a module's symbols. */
static void parse_line(struct parser *p, char *line)
{
	char *rest;
	uint64_t address = strtoull(line, &rest, 16);
	const char *type = strtok_r(NULL, " ", &rest);
	const char *name = strtok_r(NULL, "\t\n", &rest);
	const char *module = strtok_r(NULL, "[]\n", &rest);

	if (!module)
		p->highest = MAX(p->highest, address);
	if (name && strcmp(name, "vmap_area_lock") == 0)
		p->vmap_lock = address;
	if (!address || !name || !strchr("tTwW", *type) || *name == '$')
		return;
	if (g_strcmp0(module, "bpf") == 0)
		symtab_add(p->bpf, address, 1, name, 0);
	/* These lie scattered among other code, and have no sizes here to bound them. */
	if (module && (strcmp(module, "bpf") == 0 || g_str_has_prefix(module, "__builtin__")))
		return;

	struct kernel_part *part = enter_part(p, module);
	uint64_t *end = &g_array_index(p->ends, uint64_t, p->current);

	part->base = MIN(part->base, address);
	if (module)
		*end = MAX(*end, (address | PAGE_MASK) + 1);
	else if (strcmp(name, "_etext") == 0)
		*end = address;
	/* Of several names for one address, perf shows the last. */
	symtab_add(part->symbols, address, 0, name, p->line++);
}

struct kallsyms kallsyms_parse(FILE *file)
{
	g_autoptr(GArray) ends = g_array_new(FALSE, TRUE, sizeof(uint64_t));
	struct parser p = { g_ptr_array_new_with_free_func(part_free), symtab_new(), 0, ends };
	g_autofree char *line = NULL;
	size_t room = 0;

	while (file && getline(&line, &room, file) > 0)
		parse_line(&p, line);
	for (guint i = 0; i < p.parts->len; i++) {
		const struct kernel_part *part = p.parts->pdata[i];
		uint64_t end = g_array_index(ends, uint64_t, i);

		/* Some architectures do not list _etext as text. */
		symtab_finish(part->symbols, end ? end : p.highest);
	}
	symtab_finish(p.bpf, 0);
	return (struct kallsyms){ p.parts, p.bpf, p.vmap_lock };
}

void kallsyms_clear(struct kallsyms *k)
{
	g_ptr_array_unref(k->parts);
	symtab_free(k->bpf);
}
