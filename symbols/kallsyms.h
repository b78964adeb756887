/* The functions of the running kernel and of its modules, from the text of /proc/kallsyms. */
#pragma once

#include <glib.h>
#include <stdio.h>

#include "symbols/symtab.h"

struct kernel_part {
	char *module; /* NULL for the kernel itself */
	uint64_t base;
	struct symtab *symbols; /* by absolute address */
};

/* An array of struct kernel_part, which frees them. Empty if the addresses are hidden. */
GPtrArray *kallsyms_parse(FILE *file);
