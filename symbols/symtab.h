/* Functions by address, with their names in memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "symbols/function.h"

struct symtab;

struct symtab *symtab_new(void);
/* Copies name. Among symbols with one start, the highest rank names the function. */
void symtab_add(struct symtab *t, uint64_t start, uint64_t size, const char *name, uint32_t rank);
/* Call once, after the last add. A symbol of size 0 reaches to the next one, or to end. */
void symtab_finish(struct symtab *t, uint64_t end);
/* The function around address: its name as the file spells it, "" if it has none, or NULL. */
const char *symtab_find(const struct symtab *t, uint64_t address, uint64_t *start);
void symtab_free(struct symtab *t); /* accepts NULL */
