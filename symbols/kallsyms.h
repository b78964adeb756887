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

struct kallsyms {
	GPtrArray *parts;   /* struct kernel_part; empty if the addresses are hidden */
	struct symtab *bpf; /* where programs start; how far they reach is not known */
	uint64_t vmap_lock; /* the address of vmap_area_lock, or 0 */
};

/* file may be NULL. */
struct kallsyms kallsyms_parse(FILE *file);
void kallsyms_clear(struct kallsyms *k);
