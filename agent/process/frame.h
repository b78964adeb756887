#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Where an address is. The strings last until the namer that made it is next tidied. */
struct frame {
	const char *module_id; /* "" if unknown */
	const char *module;
	uint64_t start;   /* of the function; the address itself where none is known */
	const char *name; /* still mangled; NULL or empty if there is none */
	uint32_t offset;
	bool kernel;
};
