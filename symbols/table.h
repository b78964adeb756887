/* One of ELF's own symbol tables. The names stay in the file until they are asked for. */
#pragma once

#include "symbols/function.h"
#include "symbols/index.h"
#include "symbols/layout.h"

struct table {
	struct section symbols, texts;
	size_t word;
	struct index index;
};

/* which is SECTION_SYMTAB or SECTION_DYNSYM. A table that is too large is empty, and partial. */
void table_read(struct reader *r, const struct layout *l, enum section_name which,
		struct table *out);
/* The .symtab of another file, in memory whole; if it takes over 8 MiB, it is empty and partial. */
void table_copy(struct reader *r, const struct layout *l, struct table *out);
/* Likewise, the one that Fedora and RHEL leave in stripped files, compressed. */
void table_unpack(struct reader *r, const struct layout *l, struct table *out);

bool table_find(struct reader *r, const struct table *t, uint64_t address, struct function *out);
void table_clear(struct table *t);
