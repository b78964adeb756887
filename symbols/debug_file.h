/* What a file has to offer for naming another's functions. */
#pragma once

#include <stdbool.h>

#define DEBUG_ID_SIZE 136 /* for the longest build ID in hex */

enum debug_kind {
	DEBUG_NOT_ELF,
	DEBUG_STRIPPED,   /* neither a symbol table nor DWARF */
	DEBUG_OBJECT,     /* not linked, so its addresses are not a program's */
	DEBUG_PROGRAM,    /* a program or a library, or the debug file of one */
	DEBUG_SUPPLEMENT, /* the DWARF that dwz found several files to share */
};

struct debug_file {
	enum debug_kind kind;
	bool has_dwarf;
	char id[DEBUG_ID_SIZE];
	char supplement[DEBUG_ID_SIZE]; /* the ID of the one that its DWARF needs, or empty */
};

/* Takes any bytes. */
struct debug_file debug_file_survey(int fd);
/* Why a file is of no use, as "it is .." or "it has ..", or NULL if it is of some. */
const char *debug_file_fault(const struct debug_file *f);

/* Batches can hold any text as an ID. Only these two forms are safe in a path or a URL. */
bool is_build_id(const char *id);
bool is_content_id(const char *id);
