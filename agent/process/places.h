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
struct places {
	GHashTable *by_address, *steps;
	GStringChunk *texts;
	size_t bytes;
};

/* Both last until places_clear(). */
const struct known_place *places_find(const struct places *p, uint64_t address);
const struct known_place *places_add(struct places *p, uint64_t address, const struct place *place);
void places_clear(struct places *p);
