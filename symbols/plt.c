/*
 * A stub jumps through a slot that the loader fills, and the slot's relocation has the name.
 * Linkers order and pad their stubs as they like, so each one is decoded for its slot.
 */
#include "symbols/plt.h"

#include <elf.h>
#include <string.h>

#include "base/array.h"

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
#define MAX_STUB_SECTION_BYTES (1 << 20)
#define MAX_RELOCATION_BYTES (64 << 20)

struct stub {
	uint64_t slot; /* 0: none starts here */
	size_t size;   /* how far the next may be */
};

struct entry {
	uint64_t start, slot;
	uint32_t size, name; /* in the table of dynamic names; 0 if it has none */
};

static struct stub x86_stub(struct reader *r, const struct section *s, size_t start,
			    size_t entry_size)
{
	size_t at = start + (section_number(r, s, start, 4) == X86_ENDBR ? 4 : 0);
	/* Those that are bound at load take half the room, unless they are marked for CET. */
	struct stub stub = { .size = entry_size == 8 && at == start ? 8 : 16 };

	at += section_number(r, s, at, 1) == X86_BND;
	if (section_number(r, s, at, 2) == X86_JUMP_THROUGH)
		stub.slot = s->address + at + X86_JUMP_BYTES +
			    (uint64_t)(int32_t)section_number(r, s, at + 2, 4);
	return stub;
}

static struct stub arm_stub(struct reader *r, const struct section *s, size_t start)
{
	size_t at = start + (section_number(r, s, start, 4) == ARM_BTI ? 4 : 0),
	       size = at - start + 8;
	uint64_t adrp = section_number(r, s, at, 4), ldr = section_number(r, s, at + 4, 4);
	uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), sign = 1 << 20;

	if ((adrp & ARM_ADRP_X16_MASK) != ARM_ADRP_X16 || (ldr & ARM_LDR_X17_MASK) != ARM_LDR_X17)
		return (struct stub){ .size = 4 };
	while (size < ARM_MAX_STUB_BYTES && section_number(r, s, start + size - 4, 4) != ARM_BR_X17)
		size += 4;
	pages = ((s->address + at) >> ARM_PAGE_BITS) + (pages ^ sign) - sign;
	return (struct stub){ (pages << ARM_PAGE_BITS) + 8 * (ldr >> 10 & 0xfff), size };
}

static void add_stubs(struct reader *r, const struct layout *l, enum section_name which,
		      GArray *out)
{
	const struct section *s = &l->sections[which];
	struct stub stub;

	for (size_t at = 0; at < MIN(s->size, MAX_STUB_SECTION_BYTES); at += stub.size) {
		stub = l->machine == EM_AARCH64 ? arm_stub(r, s, at)
						: x86_stub(r, s, at, l->entry_sizes[which]);

		struct entry entry = { s->address + at, stub.slot, (uint32_t)stub.size };
		if (stub.slot)
			g_array_append_val(out, entry);
	}
}

static int by_slot(const void *a, const void *b)
{
	return COMPARE(((const struct entry *)a)->slot, ((const struct entry *)b)->slot);
}

static void add_names(struct reader *r, const struct layout *l, enum section_name which,
		      GArray *stubs)
{
	const struct section *s = &l->sections[which];
	Elf64_Rela rela;
	guint found;

	for (uint64_t at = 0; at < MAX_RELOCATION_BYTES &&
			      section_read(r, s, at, &rela, sizeof(rela)) == sizeof(rela);
	     at += sizeof(rela))
		if (ELF64_R_SYM(rela.r_info) &&
		    g_array_binary_search(stubs, &(struct entry){ .slot = rela.r_offset }, by_slot,
					  &found))
			ARRAY_AT(stubs, struct entry, found)->name = (uint32_t)section_number(
				r, &l->sections[SECTION_DYNSYM],
				ELF64_R_SYM(rela.r_info) * sizeof(Elf64_Sym), 4);
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct entry *)a)->start, ((const struct entry *)b)->start);
}

void plt_read(struct reader *r, const struct layout *l, struct plt *out)
{
	*out = (struct plt){ ARRAY_OF(struct entry) };
	if (l->word != 8 || (l->machine != EM_X86_64 && l->machine != EM_AARCH64))
		return;
	for (enum section_name which = SECTION_PLT; which <= SECTION_PLT_GOT; which++)
		add_stubs(r, l, which, out->stubs);
	g_array_sort(out->stubs, by_slot);
	add_names(r, l, SECTION_RELA_PLT, out->stubs);
	/* It can be large, and only stubs that are bound at load are in it. */
	if (l->sections[SECTION_PLT_GOT].size)
		add_names(r, l, SECTION_RELA_DYN, out->stubs);
	g_array_sort(out->stubs, by_start);
}

static int by_range(const void *entry, const void *address)
{
	const struct entry *e = entry;
	uint64_t a = *(const uint64_t *)address;

	return a < e->start ? 1 : -(a - e->start >= e->size);
}

bool plt_find(struct reader *r, const struct plt *plt, const struct section *texts,
	      uint64_t address, struct function *out)
{
	static const char suffix[] = "@plt";
	guint found;

	if (!g_array_binary_search(plt->stubs, &address, by_range, &found))
		return false;

	const struct entry *e = ARRAY_AT(plt->stubs, struct entry, found);
	out->start = e->start;
	*out->name = 0;
	if (e->name)
		section_text(r, texts, e->name, out->name, sizeof(out->name) - strlen(suffix));
	if (*out->name)
		g_strlcat(out->name, suffix, sizeof(out->name));
	return true;
}

size_t plt_bytes(const struct plt *plt)
{
	return plt->stubs->len * sizeof(struct entry);
}
