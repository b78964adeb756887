/* Go's pclntab, from Go 1.16 on: a header, then each function's start and where its record is. */
#include <string.h>

#include "symbols/sources.h"

#define MAGIC_1_16 0xfffffffa
#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define POINTER_SIZE_AT 7
#define WORDS_AT 8
#define MODULE_LOWEST_WORD 20
#define MODULE_TEXT_WORD 22

struct table {
	struct section s;
	size_t field_bytes; /* of a start, and of a record's place */
	uint64_t functions, base, names_at, list_at;
};

/* In a position-independent file, only the loader may have been told an address. */
static uint64_t pointer_at(Elf *elf, const struct section *s, size_t offset, size_t word)
{
	static const char *const sections[] = { ".rela.dyn", ".rela" };
	uint64_t pointer = section_number(s, offset, word);

	for (size_t i = 0; s->bytes && !pointer && i < G_N_ELEMENTS(sections); i++) {
		struct section r = section_named(elf, sections[i]);

		for (size_t at = 0; !pointer && at < r.size; at += sizeof(Elf64_Rela))
			if (section_number(&r, at, 8) == s->address + offset)
				pointer =
					section_number(&r, at + offsetof(Elf64_Rela, r_addend), 8);
	}
	return pointer;
}

/*
 * Starts count from Go's own code, which is not at the start of .text if a C linker made the file.
 * From Go 1.26 on, only the runtime's description of the module says where it is.
 */
static uint64_t find_base(Elf *elf, const struct section *table, size_t word)
{
	struct section module = section_named(elf, ".go.module");
	uint64_t text = pointer_at(elf, &module, MODULE_TEXT_WORD * word, word);

	/* The lowest function is at the start of the text, unless the layout has changed. */
	if (text && text == pointer_at(elf, &module, MODULE_LOWEST_WORD * word, word) &&
	    pointer_at(elf, &module, 0, word) == table->address)
		return text;
	return pointer_at(elf, table, WORDS_AT + 2 * word, word);
}

/* A C linker merges the table of a position-independent file into its other data. */
static struct section find_table(Elf *elf)
{
	struct section s = section_named(elf, ".gopclntab");

	if (!s.bytes)
		s = section_named(elf, ".data.rel.ro.gopclntab");
	if (s.bytes || !section_named(elf, ".go.buildinfo").bytes)
		return s;
	s = section_named(elf, ".data.rel.ro");
	for (size_t at = 0; at < s.size; at += 8) {
		uint64_t magic = section_number(&s, at, 6);

		if ((magic == MAGIC_1_16 || magic == MAGIC_1_18 || magic == MAGIC_1_20) &&
		    section_number(&s, at + POINTER_SIZE_AT, 1) == 8)
			return (struct section){ s.address + at, s.bytes + at, s.size - at };
	}
	return (struct section){ 0 };
}

static bool read_header(Elf *elf, struct table *t)
{
	uint64_t magic = section_number(&t->s, 0, 4);
	size_t word = section_number(&t->s, POINTER_SIZE_AT, 1);
	bool relative = magic == MAGIC_1_18 || magic == MAGIC_1_20;

	if ((!relative && magic != MAGIC_1_16) || (word != 4 && word != 8))
		return false;
	t->field_bytes = relative ? 4 : word;
	t->functions = section_number(&t->s, WORDS_AT, word);
	t->base = relative ? find_base(elf, &t->s, word) : 0;
	t->names_at = section_number(&t->s, WORDS_AT + (2 + relative) * word, word);
	t->list_at = section_number(&t->s, WORDS_AT + (6 + relative) * word, word);
	return t->functions < t->s.size / (2 * t->field_bytes) && (!relative || t->base);
}

void add_go_functions(Elf *elf, struct symtab *out)
{
	struct table t = { find_table(elf) };

	if (!read_header(elf, &t))
		return;
	for (uint64_t i = 0; i < t.functions; i++) {
		size_t n = t.field_bytes;
		uint64_t entry = t.list_at + 2 * n * i;
		uint64_t start = section_number(&t.s, entry, n),
			 end = section_number(&t.s, entry + 2 * n, n);
		uint64_t record = t.list_at + section_number(&t.s, entry + n, n);
		uint64_t name = t.names_at + section_number(&t.s, record + n, 4);

		/* A record repeats its function's start, which shows that the layout is as we
		 * think. */
		if (end <= start || section_number(&t.s, record, n) != start || name >= t.s.size)
			continue;

		g_autofree char *text = g_strndup((const char *)t.s.bytes + name,
						  strnlen((const char *)t.s.bytes + name,
							  MIN(t.s.size - name, SYMTAB_MAX_NAME)));
		symtab_add(out, t.base + start, end - start, text, 0);
	}
}
