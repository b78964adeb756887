/* Remembers what is at addresses, since a program keeps returning to the same few. */
#pragma once

#include <glib.h>

#include "symbols/image.h"

struct known_place {
	uint64_t address, start;
	const char *name; /* NULL outside any function */
	const struct step *step;
};

/* All zero is empty. */
struct memo {
	GHashTable *by_address, *steps;
	GStringChunk *texts;
	size_t bytes;
};

/* Both last until memo_clear(). */
const struct known_place *memo_find(const struct memo *p, uint64_t address);
const struct known_place *memo_add(struct memo *p, uint64_t address, const struct place *place);
void memo_clear(struct memo *p);
