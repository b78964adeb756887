#include "agent/names/kernel.h"

#include <string.h>
#include <sys/utsname.h>

#include "agent/names/bpf_code.h"
#include "base/array.h"
#include "symbols/kallsyms.h"
#include "symbols/layout.h"

/* Randomisation moves the kernel by multiples of 2 MiB, so these bits give nothing away. */
#define HARMLESS_BITS ((UINT64_C(1) << 21) - 1)

struct kernel {
	struct kallsyms listed;
	struct bpf_code *bpf;
	GPtrArray *ids, *names;
	char *modules;
	bool modules_checked, bpf_in_doubt;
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
	k->listed = kallsyms_parse(file);
	k->bpf = bpf_code_new(k->listed.bpf);
	k->bpf_in_doubt = false;
	k->ids = g_ptr_array_new_with_free_func(g_free);
	k->names = g_ptr_array_new_with_free_func(g_free);
	if (file)
		fclose(file);
	for (guint i = 0; i < k->listed.parts->len; i++) {
		const char *module =
			((const struct kernel_part *)k->listed.parts->pdata[i])->module;

		g_ptr_array_add(k->ids, read_build_id(module));
		g_ptr_array_add(k->names, g_strdup_printf("[%s]", module ? module : "kernel"));
	}
}

static void unload(struct kernel *k)
{
	kallsyms_clear(&k->listed);
	bpf_code_free(k->bpf);
	g_ptr_array_unref(k->ids);
	g_ptr_array_unref(k->names);
	g_free(k->modules);
}

struct kernel *kernel_new(void)
{
	struct kernel *k = g_new0(struct kernel, 1);

	load(k);
	return k;
}

bool kernel_has_names(const struct kernel *k)
{
	return k->listed.parts->len > 0;
}

void kernel_name(const struct kernel *k, uint64_t address, struct frame *out)
{
	uint64_t start;
	const char *name = bpf_code_find(k->bpf, address, &start);

	if (name) {
		*out = (struct frame){
			"",  "[bpf]", frame_start_of_name(name), name, (uint32_t)(address - start),
			true
		};
		return;
	}
	for (guint i = 0; i < k->listed.parts->len; i++) {
		const struct kernel_part *part = k->listed.parts->pdata[i];

		name = symtab_find(part->symbols, address, &start);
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

bool kernel_copy_can_hang(const char *release, const char *version)
{
	/* Debian's release ends in .0, whatever it has been patched to. */
	const char *debian = strstr(version, "Debian ");
	const char *number = debian ? debian + strlen("Debian ") : release;

	return (strverscmp(number, "5.19") >= 0 && strverscmp(number, "6.1.36") < 0) ||
	       (strverscmp(number, "6.2") >= 0 && strverscmp(number, "6.5") < 0);
}

uint64_t kernel_vmap_lock(const struct kernel *k)
{
	struct utsname host;

	/* Where the lock cannot be watched, only the version tells whether it matters. */
	if (k->listed.vmap_lock || uname(&host) < 0)
		return k->listed.vmap_lock;
	return kernel_copy_can_hang(host.release, host.version) ? VMAP_LOCK_UNKNOWN : 0;
}

static bool is_in_core(const struct kernel *k, uint64_t address)
{
	const struct kernel_part *first = k->listed.parts->pdata[0];
	uint64_t start;

	return symtab_find(first->symbols, address, &start) && !first->module;
}

void kernel_prepare(struct kernel *k, const uint64_t *addresses, size_t n)
{
	for (size_t i = 0; i < n && !k->modules_checked && kernel_has_names(k); i++) {
		if (is_in_core(k, addresses[i]))
			continue;

		g_autofree char *modules = read_modules();
		if (k->bpf_in_doubt || strcmp(modules, k->modules) != 0) {
			unload(k);
			load(k);
		}
		k->modules_checked = true;
	}
}

void kernel_apply(struct kernel *k, const struct change *c)
{
	bpf_code_apply(k->bpf, c);
}

void kernel_doubt(struct kernel *k, bool lost_changes)
{
	k->modules_checked = false;
	k->bpf_in_doubt |= lost_changes;
}

void kernel_free(struct kernel *k)
{
	if (!k)
		return;
	unload(k);
	g_free(k);
}
