/* Compilers write one frame description (FDE) for each function, and stripping leaves them. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

#include "symbols/sources.h"

#define FORMAT_MASK 0x0f
#define BASE_MASK 0xf0

/* 0 for the formats of varying size, which no toolchain uses for addresses. */
static size_t size_of(uint8_t encoding, size_t pointer_bytes)
{
	switch (encoding & FORMAT_MASK & ~DW_EH_PE_signed) {
	case DW_EH_PE_absptr:
		return pointer_bytes;
	case DW_EH_PE_udata2:
		return 2;
	case DW_EH_PE_udata4:
		return 4;
	case DW_EH_PE_udata8:
		return 8;
	default:
		return 0;
	}
}

/* Each letter of the augmentation after z has its own data, and R's is how FDEs write addresses. */
static uint8_t address_encoding(const Dwarf_CIE *cie, size_t pointer_bytes)
{
	size_t at = 0;

	if (*cie->augmentation != 'z')
		return *cie->augmentation ? DW_EH_PE_omit : DW_EH_PE_absptr;
	for (const char *letter = cie->augmentation + 1; *letter; letter++) {
		if (strchr("SBG", *letter))
			continue;
		if (!strchr("RPL", *letter) || at >= cie->augmentation_data_size)
			return DW_EH_PE_omit;

		uint8_t encoding = cie->augmentation_data[at++];
		if (*letter == 'R')
			return encoding;
		if (*letter == 'P' && !size_of(encoding, pointer_bytes))
			return DW_EH_PE_omit;
		at += *letter == 'P' ? size_of(encoding, pointer_bytes) : 0;
	}
	return DW_EH_PE_absptr;
}

static void add_range(const struct section *s, const Dwarf_FDE *fde, uint8_t encoding,
		      size_t pointer_bytes, struct symtab *out)
{
	size_t bytes = size_of(encoding, pointer_bytes), at = (size_t)(fde->start - s->bytes);
	uint8_t base = encoding & BASE_MASK;

	if (!bytes || (size_t)(fde->end - fde->start) < 2 * bytes ||
	    (base != DW_EH_PE_absptr && base != DW_EH_PE_pcrel))
		return;

	uint64_t start = section_number(s, at, bytes), size = section_number(s, at + bytes, bytes);
	uint64_t sign = encoding & DW_EH_PE_signed ? UINT64_C(1) << (8 * bytes - 1) : 0;

	/* Linkers leave a zero where they dropped the function. */
	if (start && size)
		symtab_add(out,
			   (start ^ sign) - sign + (base == DW_EH_PE_pcrel ? s->address + at : 0),
			   size, "", 0);
}

void add_unwind_ranges(Elf *elf, struct symtab *out)
{
	struct section s = section_named(elf, ".eh_frame");
	const unsigned char *ident = (const unsigned char *)elf_getident(elf, NULL);
	size_t pointer_bytes = gelf_getclass(elf) == ELFCLASS32 ? 4 : 8;
	/* By each CIE's offset. An FDE always comes after its own. */
	g_autoptr(GHashTable) encodings = g_hash_table_new(NULL, NULL);
	Dwarf_CFI_Entry entry;
	void *encoding;

	for (Dwarf_Off at = 0, next; s.bytes && ident; at = next) {
		next = 0;

		int rc = dwarf_next_cfi(ident, s.data, true, at, &next, &entry);
		if (rc > 0 || next <= at || next > s.size)
			break;
		if (rc == 0 && dwarf_cfi_cie_p(&entry))
			g_hash_table_insert(
				encodings, GSIZE_TO_POINTER(at),
				GUINT_TO_POINTER(address_encoding(&entry.cie, pointer_bytes)));
		else if (rc == 0 && g_hash_table_lookup_extended(
					    encodings, GSIZE_TO_POINTER(entry.fde.CIE_pointer),
					    NULL, &encoding))
			add_range(&s, &entry.fde, (uint8_t)GPOINTER_TO_UINT(encoding),
				  pointer_bytes, out);
	}
}
