/*
 * Where DWARF says that functions are in the source. libdw trusts its input more than a server
 * may, so use this in a process that can be lost. It opens no file but the two that it is given.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct lines Lines;

struct source_line {
	const char *file; /* lasts until the next call; NULL if unknown */
	uint32_t line;
};

/* One stretch of a function's code. The linker may have dropped it, and left any address. */
struct source_function {
	uint64_t start, size;
	const char *name; /* mangled; NULL if it has none */
	struct source_line at;
};

typedef void source_function_fn(void *ctx, const struct source_function *f);

/* Borrows both; supplement_fd may be -1. NULL if there is no DWARF that can be read with them. */
struct lines *lines_open(int fd, int supplement_fd);
void lines_each_function(struct lines *l, source_function_fn *fn, void *ctx);
/* The line of one instruction, for code that DWARF knows as no function, such as assembly. */
struct source_line lines_at(struct lines *l, uint64_t address);
void lines_free(struct lines *l); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lines, lines_free)
