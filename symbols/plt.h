/* The stubs through which a file calls into others, on x86-64 and arm64. */
#pragma once

#include "symbols/function.h"
#include "symbols/layout.h"

struct plt {
	GArray *stubs;
};

void plt_read(struct reader *r, const struct layout *l, struct plt *out);
/* Names it NAME@plt, from the file's dynamic names. One that calls into its own file has none. */
bool plt_find(struct reader *r, const struct plt *plt, const struct section *texts,
	      uint64_t address, struct function *out);
size_t plt_bytes(const struct plt *plt);
