#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <xxhash.h>

/* Where an address is. The strings last until its walker is next called. */
struct frame {
	const char *module_id; /* "" if unknown */
	const char *module;
	uint64_t start;   /* of the function; the address itself where none is known */
	const char *name; /* still mangled; NULL or empty if there is none */
	uint32_t offset;
	bool kernel;
};

static inline bool frame_same_module(const struct frame *a, const struct frame *b)
{
	return strcmp(a->module_id, b->module_id) == 0 && strcmp(a->module, b->module) == 0;
}

/* For code that is in no file: its address would differ between hosts, and should not leave one. */
static inline uint64_t frame_start_of_name(const char *name)
{
	return XXH3_64bits(name, strlen(name)) >> 16;
}
