/*
 * A stub jumps through a slot that the loader fills, and the slot's relocation has the name.
 * Linkers order and pad their stubs as they like, so each one is decoded for its slot.
 */
#include <string.h>

#include "base/array.h"
#include "symbols/sources.h"

#define X86_ENDBR 0xfa1e0ff3
#define X86_BND 0xf2
#define X86_JUMP_THROUGH 0x25ff
#define X86_JUMP_BYTES 6
#define ARM_BTI 0xd503245f
#define ARM_ADRP_X16_MASK 0x9f00001f
#define ARM_ADRP_X16 0x90000010
#define ARM_LDR_X17_MASK 0xffc003ff
#define ARM_LDR_X17 0xf9400211
#define ARM_BR_X17 0xd61f0220
#define ARM_MAX_STUB_BYTES 24
#define ARM_PAGE_BITS 12

struct slot {
	uint64_t address;
	uint32_t symbol;
};

struct stub {
	uint64_t slot; /* 0: none starts here */
	size_t size;   /* how far the next may be */
};

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct slot *)a)->address, ((const struct slot *)b)->address);
}

static void add_slots(Elf *elf, const char *section, GArray *slots)
{
	struct section s = section_named(elf, section);

	for (size_t at = 0; at < s.size; at += sizeof(Elf64_Rela)) {
		uint64_t info = section_number(&s, at + offsetof(Elf64_Rela, r_info), 8);
		struct slot slot = { section_number(&s, at, 8), (uint32_t)ELF64_R_SYM(info) };

		if (slot.symbol)
			g_array_append_val(slots, slot);
	}
}

static struct stub x86_stub(const struct section *s, size_t start)
{
	size_t at = start + (section_number(s, start, 4) == X86_ENDBR ? 4 : 0);
	/* Those that are bound at load take half the room, unless they are marked for CET. */
	struct stub stub = { .size = s->header.sh_entsize == 8 && at == start ? 8 : 16 };

	at += section_number(s, at, 1) == X86_BND;
	if (section_number(s, at, 2) == X86_JUMP_THROUGH)
		stub.slot = s->address + at + X86_JUMP_BYTES +
			    (uint64_t)(int32_t)section_number(s, at + 2, 4);
	return stub;
}

static struct stub arm_stub(const struct section *s, size_t start)
{
	size_t at = start + (section_number(s, start, 4) == ARM_BTI ? 4 : 0), size = at - start + 8;
	uint64_t adrp = section_number(s, at, 4), ldr = section_number(s, at + 4, 4);
	uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), sign = 1 << 20;

	if ((adrp & ARM_ADRP_X16_MASK) != ARM_ADRP_X16 || (ldr & ARM_LDR_X17_MASK) != ARM_LDR_X17)
		return (struct stub){ .size = 4 };
	while (size < ARM_MAX_STUB_BYTES && section_number(s, start + size - 4, 4) != ARM_BR_X17)
		size += 4;
	pages = ((s->address + at) >> ARM_PAGE_BITS) + (pages ^ sign) - sign;
	return (struct stub){ (pages << ARM_PAGE_BITS) + 8 * (ldr >> 10 & 0xfff), size };
}

static void add_stubs(Elf *elf, const char *section, bool is_arm, GArray *slots, struct symtab *out)
{
	struct section s = section_named(elf, section);
	struct section symbols = section_named(elf, ".dynsym"),
		       names = section_named(elf, ".dynstr");
	struct stub stub;
	guint found;

	for (size_t at = 0; at < s.size; at += stub.size) {
		stub = is_arm ? arm_stub(&s, at) : x86_stub(&s, at);
		if (!stub.slot ||
		    !g_array_binary_search(slots, &(struct slot){ stub.slot }, by_address, &found))
			continue;

		uint64_t name = section_number(
			&symbols, ARRAY_AT(slots, struct slot, found)->symbol * sizeof(Elf64_Sym),
			4);
		if (name == 0 || name >= names.size)
			continue;

		g_autofree char *text =
			g_strdup_printf("%.*s@plt", (int)MIN(names.size - name, SYMTAB_MAX_NAME),
					names.bytes + name);
		symtab_add(out, s.address + at, stub.size, text, 0);
	}
}

void add_plt_stubs(Elf *elf, struct symtab *out)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got" };
	g_autoptr(GArray) slots = ARRAY_OF(struct slot);
	GElf_Ehdr h;

	if (!gelf_getehdr(elf, &h) || gelf_getclass(elf) != ELFCLASS64 ||
	    (h.e_machine != EM_X86_64 && h.e_machine != EM_AARCH64))
		return;
	add_slots(elf, ".rela.plt", slots);
	/* It can be large, and only stubs that are bound at load are in it. */
	if (section_named(elf, ".plt.got").bytes)
		add_slots(elf, ".rela.dyn", slots);
	g_array_sort(slots, by_address);
	for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
		add_stubs(elf, sections[i], h.e_machine == EM_AARCH64, slots, out);
}
