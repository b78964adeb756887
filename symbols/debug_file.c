#include "symbols/debug_file.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <string.h>

#include "base/text.h"
#include "symbols/image.h"

#define CONTENT_PREFIX "xxh3:"
#define MAX_LINK_BYTES 8192

struct contents {
	bool symbols, units, strings, code;
};

bool is_build_id(const char *id)
{
	size_t len = strspn(id, "0123456789abcdef");

	return len >= 4 && len < DEBUG_ID_SIZE && !id[len];
}

bool is_content_id(const char *id)
{
	return g_str_has_prefix(id, CONTENT_PREFIX) && is_build_id(id + strlen(CONTENT_PREFIX));
}

static void set_id(char *id, const void *bytes, ssize_t len)
{
	if (len < 2 || 2 * len >= DEBUG_ID_SIZE)
		return;

	g_autofree char *hex = text_hex(bytes, (size_t)len);
	g_strlcpy(id, hex, DEBUG_ID_SIZE);
}

/* The section holds a path, which says nothing of the content, and then a build ID. */
static void read_link(Elf_Scn *section, char *id)
{
	const Elf_Data *data = elf_rawdata(section, NULL);
	const char *bytes = data ? data->d_buf : NULL;
	const char *end = bytes ? memchr(bytes, 0, data->d_size) : NULL;

	if (end)
		set_id(id, end + 1, bytes + data->d_size - (end + 1));
}

static struct contents read_sections(Elf *elf, struct debug_file *f)
{
	struct contents has = { 0 };
	size_t names;
	GElf_Shdr h;

	if (elf_getshdrstrndx(elf, &names) < 0)
		return has;
	for (Elf_Scn *s = NULL; (s = elf_nextscn(elf, s));) {
		if (!gelf_getshdr(s, &h) || h.sh_type == SHT_NOBITS || h.sh_size == 0)
			continue;

		const char *name = elf_strptr(elf, names, h.sh_name);

		has.symbols |= h.sh_type == SHT_SYMTAB;
		has.code |= (h.sh_flags & SHF_EXECINSTR) != 0;
		has.units |= !g_strcmp0(name, ".debug_info") || !g_strcmp0(name, ".zdebug_info");
		has.strings |= !g_strcmp0(name, ".debug_str") || !g_strcmp0(name, ".zdebug_str");
		if (!g_strcmp0(name, ".gnu_debugaltlink") && h.sh_size <= MAX_LINK_BYTES)
			read_link(s, f->supplement);
	}
	return has;
}

/* A file that can run must get the ID that the agent gives it. */
static void identify(int fd, Elf *elf, bool can_run, char *id)
{
	g_autoptr(Image) image = NULL;
	const void *bytes = NULL;
	struct error unused;

	if (!can_run) {
		ssize_t len = dwelf_elf_gnu_build_id(elf, &bytes);

		set_id(id, bytes, len);
	}
	if (!*id && image_read(fd, NULL, &image, &unused) == 0)
		g_strlcpy(id, image->id, DEBUG_ID_SIZE);
}

static void survey(int fd, Elf *elf, const GElf_Ehdr *header, struct debug_file *f)
{
	struct contents has = read_sections(elf, f);
	bool linked = header->e_type == ET_EXEC || header->e_type == ET_DYN;

	f->has_dwarf = has.units;
	if (!linked && (has.symbols || has.code || !(has.units || has.strings))) {
		f->kind = DEBUG_OBJECT;
	} else if (linked && !has.symbols && !has.units) {
		f->kind = DEBUG_STRIPPED;
	} else {
		identify(fd, elf, has.code, f->id);
		if (linked)
			f->kind = *f->id ? DEBUG_PROGRAM : DEBUG_NOT_ELF;
		else
			f->kind = is_build_id(f->id) ? DEBUG_SUPPLEMENT : DEBUG_OBJECT;
	}
}

struct debug_file debug_file_survey(int fd)
{
	struct debug_file f = { DEBUG_NOT_ELF };
	GElf_Ehdr header;

	elf_version(EV_CURRENT);

	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	if (elf && elf_kind(elf) == ELF_K_ELF && gelf_getehdr(elf, &header))
		survey(fd, elf, &header, &f);
	elf_end(elf);
	return f;
}

const char *debug_file_fault(const struct debug_file *f)
{
	switch (f->kind) {
	case DEBUG_PROGRAM:
	case DEBUG_SUPPLEMENT:
		return NULL;
	case DEBUG_STRIPPED:
		return "it has no symbol table and no DWARF, so it is stripped or cut short; use its "
		       "debug file, or the file from before stripping";
	case DEBUG_OBJECT:
		return "it is not a linked program or library, nor the debug file of one";
	default:
		return "it is not an ELF file";
	}
}
