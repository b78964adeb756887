/* Names for kernel addresses. */
#pragma once

#include "agent/process/frame.h"

struct kernel;

struct kernel *kernel_new(void);
/* False if the kernel hides its addresses from this process. */
bool kernel_has_names(const struct kernel *k);
void kernel_name(const struct kernel *k, uint64_t address, struct frame *out);
/* Reads the symbols again if modules have come or gone. */
void kernel_tidy(struct kernel *k);
void kernel_free(struct kernel *k); /* accepts NULL */

static inline bool is_kernel_address(uint64_t address)
{
	return (int64_t)address < 0;
}
