/*
 * The places in an ELF file that tell where its functions are. Each takes any bytes, adds what it
 * can make out, and ignores the rest.
 */
#pragma once

#include <gelf.h>
#include <glib.h>

#include "symbols/symtab.h"

#define SECTION_MAX_BYTES (256 << 20)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Elf, elf_end)

struct section {
	uint64_t address;
	const uint8_t *bytes; /* as in the file; NULL if it is missing, compressed or too large */
	size_t size;
	Elf_Data *data;
	GElf_Shdr header;
};

/* The bytes last as long as elf does. */
struct section section_named(Elf *elf, const char *name);
/* Little-endian, as every supported architecture is. 0 if it is not all inside the section. */
uint64_t section_number(const struct section *s, uint64_t offset, size_t bytes);

/* type is SHT_SYMTAB or SHT_DYNSYM. Returns whether the file has such a table. */
bool add_symbol_table(Elf *elf, GElf_Word type, struct symtab *out);
/* The table that Fedora and RHEL leave in stripped files, compressed. */
void add_mini_debug_info(Elf *elf, struct symtab *out);
/* Go's own table, which stripping leaves because the runtime needs it. */
void add_go_functions(Elf *elf, struct symtab *out);
/* NAME@plt, for each stub that calls into another file. */
void add_plt_stubs(Elf *elf, struct symtab *out);
/* Each range that has unwind rules, with an empty name. */
void add_unwind_ranges(Elf *elf, struct symtab *out);
