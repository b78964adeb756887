#include <string.h>

#include "symbols/sources.h"

struct section section_named(Elf *elf, const char *name)
{
	struct section s = { 0 };
	GElf_Shdr h;
	size_t names;

	if (elf_getshdrstrndx(elf, &names) < 0 || !gelf_getshdr(elf_getscn(elf, names), &h) ||
	    h.sh_size > SECTION_MAX_BYTES || (h.sh_flags & SHF_COMPRESSED))
		return s;
	for (Elf_Scn *scn = NULL; !s.data && (scn = elf_nextscn(elf, scn));) {
		if (!gelf_getshdr(scn, &h) ||
		    g_strcmp0(elf_strptr(elf, names, h.sh_name), name) != 0)
			continue;
		if (h.sh_size > SECTION_MAX_BYTES || (h.sh_flags & SHF_COMPRESSED))
			break;
		s.data = elf_rawdata(scn, NULL);
	}
	if (!s.data || !s.data->d_buf)
		return (struct section){ 0 };
	return (struct section){ h.sh_addr, s.data->d_buf, s.data->d_size, s.data, h };
}

uint64_t section_number(const struct section *s, uint64_t offset, size_t bytes)
{
	uint64_t number = 0;

	if (offset < s->size && bytes <= s->size - offset)
		memcpy(&number, s->bytes + offset, bytes);
	return GUINT64_FROM_LE(number);
}
