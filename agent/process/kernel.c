#include "agent/process/kernel.h"

#include <string.h>

#include "base/array.h"
#include "symbols/image.h"
#include "symbols/kallsyms.h"

/* Randomisation moves the kernel by multiples of 2 MiB, so these bits give nothing away. */
#define HARMLESS_BITS ((UINT64_C(1) << 21) - 1)

struct kernel {
	GPtrArray *parts; /* struct kernel_part */
	GPtrArray *ids, *names;
	char *modules;
};

static char *read_build_id(const char *module)
{
	g_autofree char *path =
		module ? g_strdup_printf("/sys/module/%s/notes/.note.gnu.build-id", module)
		       : g_strdup("/sys/kernel/notes");
	g_autofree char *notes = NULL;
	size_t len;
	char *id = g_file_get_contents(path, &notes, &len, NULL) ? build_id_in_notes(notes, len)
								 : NULL;

	return id ? id : g_strdup("");
}

/* Each module's name and address, without the use counts between them. */
static char *read_modules(void)
{
	g_autofree char *text = NULL;
	GString *out = g_string_new(NULL);

	g_file_get_contents("/proc/modules", &text, NULL, NULL);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *address = strstr(line, " 0x");

		g_string_append_len(out, line, (gssize)strcspn(line, " "));
		g_string_append(out, address ? address : " ");
	}
	return g_string_free(out, FALSE);
}

static void load(struct kernel *k)
{
	FILE *file = fopen("/proc/kallsyms", "re");

	k->modules = read_modules();
	k->parts = file ? kallsyms_parse(file) : g_ptr_array_new();
	k->ids = g_ptr_array_new_with_free_func(g_free);
	k->names = g_ptr_array_new_with_free_func(g_free);
	if (file)
		fclose(file);
	for (guint i = 0; i < k->parts->len; i++) {
		const char *module = ((const struct kernel_part *)k->parts->pdata[i])->module;

		g_ptr_array_add(k->ids, read_build_id(module));
		g_ptr_array_add(k->names, g_strdup_printf("[%s]", module ? module : "kernel"));
	}
}

static void unload(struct kernel *k)
{
	g_ptr_array_unref(k->parts);
	g_ptr_array_unref(k->ids);
	g_ptr_array_unref(k->names);
	g_free(k->modules);
}

struct kernel *kernel_new(void)
{
	struct kernel *k = g_new(struct kernel, 1);

	load(k);
	return k;
}

bool kernel_has_names(const struct kernel *k)
{
	return k->parts->len > 0;
}

void kernel_name(const struct kernel *k, uint64_t address, struct frame *out)
{
	for (guint i = 0; i < k->parts->len; i++) {
		const struct kernel_part *part = k->parts->pdata[i];
		uint64_t start;
		const char *name = symtab_find(part->symbols, address, &start);

		if (name) {
			*out = (struct frame){ k->ids->pdata[i],
					       k->names->pdata[i],
					       start - part->base,
					       name,
					       (uint32_t)(address - start),
					       true };
			return;
		}
	}
	*out = (struct frame){ "", "[kernel-unnamed]", address & HARMLESS_BITS, .kernel = true };
}

void kernel_tidy(struct kernel *k)
{
	g_autofree char *modules = read_modules();

	if (strcmp(modules, k->modules) != 0) {
		unload(k);
		load(k);
	}
}

void kernel_free(struct kernel *k)
{
	if (!k)
		return;
	unload(k);
	g_free(k);
}
