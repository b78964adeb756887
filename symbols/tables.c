/* ELF's own symbol tables. */
#include <lzma.h>
#include <string.h>

#include "symbols/sources.h"

#define MINI_MAX_BYTES (32 << 20)
/* xz's highest preset asks for this much, of which a small file touches little. */
#define MINI_MAX_DECODER_BYTES (80 << 20)

/*
 * Among aliases, an exported one, so that a debug file does not change the name. Then as perf
 * chooses: a strong one, with few underscores.
 */
static uint32_t rank_of(const GElf_Sym *sym, const char *name)
{
	uint32_t exported = GELF_ST_BIND(sym->st_info) != STB_LOCAL;
	uint32_t strong = GELF_ST_BIND(sym->st_info) != STB_WEAK;
	uint32_t underscores = (uint32_t)MIN(strspn(name, "_"), 255);

	return exported << 25 | strong << 24 | (255 - underscores) << 16 |
	       (uint32_t)(255 - strnlen(name, 255));
}

static bool is_readable_table(Elf *elf, const GElf_Shdr *h)
{
	GElf_Shdr strings;

	return h->sh_size <= SECTION_MAX_BYTES &&
	       gelf_getshdr(elf_getscn(elf, h->sh_link), &strings) &&
	       strings.sh_size <= SECTION_MAX_BYTES && !(strings.sh_flags & SHF_COMPRESSED);
}

bool add_symbol_table(Elf *elf, GElf_Word type, struct symtab *out)
{
	Elf_Scn *section = NULL;
	GElf_Shdr h;
	GElf_Sym sym;

	do
		section = elf_nextscn(elf, section);
	while (section && (!gelf_getshdr(section, &h) || h.sh_type != type));
	if (!section || !is_readable_table(elf, &h))
		return false;

	Elf_Data *data = elf_getdata(section, NULL);
	for (int i = 0; data && gelf_getsym(data, i, &sym); i++) {
		int kind = GELF_ST_TYPE(sym.st_info);
		bool is_function = kind == STT_FUNC || kind == STT_GNU_IFUNC;

		/* Without a size, a symbol could lend its name to a stripped neighbour. */
		if (!is_function || sym.st_shndx == SHN_UNDEF || sym.st_size == 0)
			continue;

		const char *name = elf_strptr(elf, h.sh_link, sym.st_name);
		if (name && *name)
			symtab_add(out, sym.st_value, sym.st_size, name, rank_of(&sym, name));
	}
	return data != NULL;
}

void add_mini_debug_info(Elf *elf, struct symtab *out)
{
	struct section packed = section_named(elf, ".gnu_debugdata");
	g_autofree uint8_t *bytes = packed.bytes ? g_malloc(MINI_MAX_BYTES) : NULL;
	uint64_t limit = MINI_MAX_DECODER_BYTES;
	size_t taken = 0, size = 0;

	if (!bytes || lzma_stream_buffer_decode(&limit, 0, NULL, packed.bytes, &taken, packed.size,
						bytes, &size, MINI_MAX_BYTES) != LZMA_OK)
		return;

	g_autoptr(Elf) inner = elf_memory((char *)bytes, size);
	if (inner)
		add_symbol_table(inner, SHT_SYMTAB, out);
}
