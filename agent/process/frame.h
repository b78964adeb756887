#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Where an address is. The strings last until the namer that made it is next tidied. */
struct frame {
	const char *module_id; /* "" if unknown */
	const char *module;
	bool kernel;
	uint64_t start; /* of the function; the address itself where none is known */
	uint32_t offset;
	const char *name; /* still mangled, or NULL */
};
