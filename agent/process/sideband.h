/* The kernel's records of fork, exec, mmap and exit, which also cover processes that are gone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "agent/process/change.h"
#include "base/error.h"

typedef struct sideband Sideband;

/* bytes is what its buffers may take together. */
int sideband_open(const GArray *cpus, size_t bytes, struct sideband **out, struct error *err);
/* Listens on these CPUs too. What they had is replaced, so drain that first. */
int sideband_add(struct sideband *s, const GArray *cpus, struct error *err);
/* Without tracking, only the kernel's own code is reported. Drain it first, as above. */
int sideband_track(struct sideband *s, bool tracks, struct error *err);
int sideband_fd(const struct sideband *s); /* readable when a buffer is filling */
/* Changes come in order for each CPU, but not across them. Adds to each CPU's count of `records`,
 * and returns how many the kernel lost. */
uint64_t sideband_drain(struct sideband *s, change_fn *fn, void *ctx, uint32_t *records);
void sideband_free(struct sideband *s); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sideband, sideband_free)
