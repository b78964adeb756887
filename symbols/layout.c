/* libelf would allocate for as many sections as a file claims, and read each one whole. */
#include "symbols/layout.h"

#include <elf.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

#define MAX_NOTE_BYTES 65536
#define MAX_SEGMENTS 1024
#define MAX_CODE_SEGMENTS 32
#define MAX_BUILD_ID_BYTES 64

struct parser {
	struct reader *reader;
	struct section file;
	struct layout *out;
	uint64_t sections_at, n_sections;
};

/* A field of the Elf32_type or Elf64_type that starts at that offset. */
#define FIELD_OF(p, at, type, field)                                                               \
	section_number((p)->reader, &(p)->file, (at) + offsetof(type, field),                      \
		       sizeof(((type *)0)->field))
#define FIELD(p, at, type, field)                                                                  \
	((p)->out->word == 8 ? FIELD_OF(p, at, Elf64_##type, field)                                \
			     : FIELD_OF(p, at, Elf32_##type, field))
#define SIZE_OF(p, type) ((p)->out->word == 8 ? sizeof(Elf64_##type) : sizeof(Elf32_##type))

static const char *const names[SECTION_COUNT] = {
	[SECTION_EH_FRAME] = ".eh_frame",
	[SECTION_INIT] = ".init",
	[SECTION_FINI] = ".fini",
	[SECTION_PLT] = ".plt",
	[SECTION_PLT_SEC] = ".plt.sec",
	[SECTION_PLT_GOT] = ".plt.got",
	[SECTION_RELA_PLT] = ".rela.plt",
	[SECTION_RELA_DYN] = ".rela.dyn",
	[SECTION_RELA] = ".rela",
	[SECTION_GO_TABLE] = ".gopclntab",
	[SECTION_GO_PIE_TABLE] = ".data.rel.ro.gopclntab",
	[SECTION_GO_MODULE] = ".go.module",
	[SECTION_GO_BUILD_INFO] = ".go.buildinfo",
	[SECTION_DATA_REL_RO] = ".data.rel.ro",
	[SECTION_MINI_DEBUG_INFO] = ".gnu_debugdata",
	[SECTION_DEBUG_LINK] = ".gnu_debuglink",
};

char *build_id_in_notes(const void *notes, size_t len)
{
	for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= len;) {
		Elf64_Nhdr h;

		memcpy(&h, (const char *)notes + at, sizeof(h));

		size_t name = at + sizeof(h);
		size_t desc = name + (((size_t)h.n_namesz + 3) & ~(size_t)3);

		if (desc + h.n_descsz > len)
			break;
		if (h.n_type == NT_GNU_BUILD_ID && h.n_namesz == 4 && h.n_descsz > 1 &&
		    h.n_descsz <= MAX_BUILD_ID_BYTES &&
		    memcmp((const char *)notes + name, "GNU", 4) == 0)
			return text_hex((const char *)notes + desc, h.n_descsz);
		at = desc + (((size_t)h.n_descsz + 3) & ~(size_t)3);
	}
	return NULL;
}

static struct section if_inside(const struct parser *p, struct section s)
{
	bool inside = s.offset <= p->file.size && s.size <= p->file.size - s.offset;

	p->out->damaged |= !inside;
	return inside ? s : (struct section){ 0 };
}

static void read_notes(const struct parser *p, struct section notes)
{
	size_t allowance = MAX_NOTE_BYTES;

	notes = if_inside(p, notes);
	if (!p->out->build_id && notes.size && section_load(p->reader, &notes, &allowance))
		p->out->build_id = build_id_in_notes(notes.bytes, notes.size);
	section_clear(&notes);
}

static void read_segments(const struct parser *p)
{
	uint64_t at = FIELD(p, 0, Ehdr, e_phoff), n = FIELD(p, 0, Ehdr, e_phnum);
	struct section *header = &p->out->sections[SECTION_EH_FRAME_HDR];
	struct section *frames = &p->out->sections[SECTION_EH_FRAME];
	bool loads = false;

	for (uint64_t i = 0; i < MIN(n, MAX_SEGMENTS); i++, at += SIZE_OF(p, Phdr)) {
		uint64_t type = FIELD(p, at, Phdr, p_type);
		struct section s = { FIELD(p, at, Phdr, p_offset), FIELD(p, at, Phdr, p_filesz),
				     FIELD(p, at, Phdr, p_vaddr) };

		if (type == PT_NOTE)
			read_notes(p, s);
		if (type == PT_GNU_EH_FRAME)
			*header = if_inside(p, s);
		if (type != PT_LOAD)
			continue;
		if (!loads)
			p->out->base = s.address - s.offset;
		loads = true;
		if ((FIELD(p, at, Phdr, p_flags) & PF_X) && p->out->code->len < MAX_CODE_SEGMENTS)
			g_array_append_val(p->out->code, s);
	}
	/* Without section headers, the frames are somewhere in the segment of their header. */
	at = FIELD(p, 0, Ehdr, e_phoff);
	for (uint64_t i = 0; header->size && i < MIN(n, MAX_SEGMENTS);
	     i++, at += SIZE_OF(p, Phdr)) {
		struct section s = { FIELD(p, at, Phdr, p_offset), FIELD(p, at, Phdr, p_filesz),
				     FIELD(p, at, Phdr, p_vaddr) };

		if (FIELD(p, at, Phdr, p_type) == PT_LOAD && header->offset - s.offset < s.size)
			*frames = if_inside(p, s);
	}
}

static struct section section_at(const struct parser *p, uint64_t index)
{
	uint64_t at = p->sections_at + index * SIZE_OF(p, Shdr);

	if (index >= p->n_sections || FIELD(p, at, Shdr, sh_type) == SHT_NOBITS ||
	    (FIELD(p, at, Shdr, sh_flags) & SHF_COMPRESSED))
		return (struct section){ 0 };
	return if_inside(p, (struct section){ FIELD(p, at, Shdr, sh_offset),
					      FIELD(p, at, Shdr, sh_size),
					      FIELD(p, at, Shdr, sh_addr) });
}

static void read_sections(const struct parser *p)
{
	struct section texts = section_at(p, FIELD(p, 0, Ehdr, e_shstrndx));
	struct section *out = p->out->sections;
	char name[32];

	for (uint64_t i = 1; i < p->n_sections; i++) {
		uint64_t at = p->sections_at + i * SIZE_OF(p, Shdr);
		uint64_t type = FIELD(p, at, Shdr, sh_type);

		if (type == SHT_SYMTAB || type == SHT_DYNSYM) {
			out[type == SHT_SYMTAB ? SECTION_SYMTAB : SECTION_DYNSYM] =
				section_at(p, i);
			out[type == SHT_SYMTAB ? SECTION_STRTAB : SECTION_DYNSTR] =
				section_at(p, FIELD(p, at, Shdr, sh_link));
			continue;
		}
		section_text(p->reader, &texts, FIELD(p, at, Shdr, sh_name), name, sizeof(name));
		/* Go's linker leaves this one out of the segments of notes. */
		if (strcmp(name, ".note.gnu.build-id") == 0)
			read_notes(p, section_at(p, i));
		for (enum section_name known = 0; known < SECTION_COUNT; known++) {
			if (g_strcmp0(names[known], name) == 0) {
				out[known] = section_at(p, i);
				p->out->entry_sizes[known] = FIELD(p, at, Shdr, sh_entsize);
			}
		}
	}
}

bool layout_read(struct reader *r, uint64_t file_bytes, struct layout *out)
{
	struct parser p = { r, { .size = file_bytes }, out };
	uint8_t ident[EI_NIDENT];

	*out = (struct layout){ .code = ARRAY_OF(struct section) };
	if (section_read(r, &p.file, 0, ident, sizeof(ident)) < sizeof(ident) ||
	    memcmp(ident, ELFMAG, SELFMAG) != 0 || ident[EI_DATA] != ELFDATA2LSB ||
	    (ident[EI_CLASS] != ELFCLASS32 && ident[EI_CLASS] != ELFCLASS64))
		return false;
	out->word = ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
	out->machine = (unsigned int)FIELD(&p, 0, Ehdr, e_machine);
	p.sections_at = FIELD(&p, 0, Ehdr, e_shoff);
	p.n_sections = FIELD(&p, 0, Ehdr, e_shnum);
	if_inside(&p, (struct section){ p.sections_at, p.n_sections * SIZE_OF(&p, Shdr) });
	read_segments(&p);
	read_sections(&p);
	return true;
}

void layout_clear(struct layout *l)
{
	g_free(l->build_id);
	if (l->code)
		g_array_unref(l->code);
	*l = (struct layout){ 0 };
}
