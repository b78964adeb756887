/* An ELF file's headers: where its segments are, and the sections that matter here. */
#pragma once

#include <glib.h>

#include "symbols/section.h"

enum section_name {
	SECTION_SYMTAB,
	SECTION_DYNSYM,
	SECTION_STRTAB, /* of the two above, whatever they are called */
	SECTION_DYNSTR,
	SECTION_EH_FRAME,
	SECTION_EH_FRAME_HDR,
	SECTION_INIT,
	SECTION_FINI,
	SECTION_PLT,
	SECTION_PLT_SEC,
	SECTION_PLT_GOT,
	SECTION_RELA_PLT,
	SECTION_RELA_DYN,
	SECTION_RELA,
	SECTION_GO_TABLE,
	SECTION_GO_PIE_TABLE,
	SECTION_GO_MODULE,
	SECTION_GO_BUILD_INFO,
	SECTION_DATA_REL_RO,
	SECTION_MINI_DEBUG_INFO,
	SECTION_DEBUG_LINK,
	SECTION_COUNT
};

struct layout {
	unsigned int machine;
	size_t word;    /* the bytes of an address */
	uint64_t base;  /* the address of its first segment */
	char *build_id; /* in hex, or NULL */
	bool damaged;   /* something that it describes is not in it */
	GArray *code;   /* struct section: the executable segments */
	/* Each lies inside the file. One that is missing or compressed is empty. */
	struct section sections[SECTION_COUNT];
	uint64_t entry_sizes[SECTION_COUNT];
};

/* Takes any bytes. False unless it is a little-endian ELF file. Clear *out either way. */
bool layout_read(struct reader *r, uint64_t file_bytes, struct layout *out);
void layout_clear(struct layout *l);
#define AUTO_LAYOUT __attribute__((cleanup(layout_clear)))

/* The GNU build ID among ELF notes in this host's byte order, in hex, or NULL. */
char *build_id_in_notes(const void *notes, size_t len);
