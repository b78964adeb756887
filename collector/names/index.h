/*
 * A debug file's functions by address, as bytes that are searched where they lie. It is made once,
 * so that queries read neither ELF nor DWARF. Any bytes are safe to look things up in.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "symbols/debug_file.h"

#define INDEX_MAGIC "SACCidx1"

enum index_dwarf {
	INDEX_DWARF_READ,
	INDEX_DWARF_ABSENT,
	INDEX_DWARF_WAITING, /* for its supplement */
	INDEX_DWARF_UNREADABLE,
};

/* The entries follow it, by start, and then their texts, of which the first is empty. */
struct index_header {
	char magic[8];
	uint32_t functions, with_lines;
	uint32_t dwarf; /* enum index_dwarf */
	uint32_t reserved;
	char supplement[DEBUG_ID_SIZE];
};

struct index_entry {
	uint64_t start;
	uint32_t size, line;
	uint32_t name, file; /* offsets in the texts */
};

struct indexed_function {
	uint64_t start;
	const char *name, *file; /* UTF-8, inside the index; file is empty if unknown */
	uint32_t line;
};

/* NULL unless the bytes are an index. */
const struct index_header *index_header(GBytes *index);
/* The function around address, if any. */
bool index_find(GBytes *index, uint64_t address, struct indexed_function *out);
/* Whether index tells more than other, which may be NULL. */
bool index_is_richer(GBytes *index, GBytes *other);
/* Why some or all of its functions have no line; a new string. */
char *index_why_no_line(GBytes *index);

/* Where a query gets indexes. find() gives a new reference, or NULL; it takes any text as an ID. */
struct index_source {
	GBytes *(*find)(void *ctx, const char *id);
	void *ctx;
};
