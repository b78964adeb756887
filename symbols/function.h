#pragma once

#include <stdint.h>

/* Longer names are cut. It also bounds the demangler's recursion. */
#define FUNCTION_MAX_NAME 4096

struct function {
	uint64_t start;
	uint64_t size;                    /* only from a symbol table */
	char name[FUNCTION_MAX_NAME + 1]; /* still mangled; empty if only its bounds are known */
};
