/* Names for kernel addresses. */
#pragma once

#include "agent/names/frame.h"
#include "agent/process/change.h"

struct kernel;

struct kernel *kernel_new(void);
/* False if the kernel hides its addresses from this process. */
bool kernel_has_names(const struct kernel *k);
/* Takes those fields of uname(). */
bool kernel_copy_can_hang(const char *release, const char *version);
/* For sampler_avoid_lock(). */
#define VMAP_LOCK_UNKNOWN 1
uint64_t kernel_vmap_lock(const struct kernel *k);
/* Call before naming these addresses: reads the symbols again if modules have come or gone. */
void kernel_prepare(struct kernel *k, const uint64_t *addresses, size_t n);
void kernel_name(const struct kernel *k, uint64_t address, struct frame *out);
void kernel_apply(struct kernel *k, const struct change *c);
/* Call before each turn of samples, and say if changes were lost. */
void kernel_doubt(struct kernel *k, bool lost_changes);
void kernel_free(struct kernel *k); /* accepts NULL */

static inline bool is_kernel_address(uint64_t address)
{
	return (int64_t)address < 0;
}
