/* The kernel's records of fork, exec, mmap and exit, which also cover processes that are gone. */
#pragma once

#include <stddef.h>

#include "agent/process/change.h"
#include "base/error.h"

typedef struct sideband Sideband;

int sideband_open(const GArray *cpus, struct sideband **out, struct error *err);
/* Listens on these CPUs too. What they had is replaced, so drain that first. */
int sideband_add(struct sideband *s, const GArray *cpus, struct error *err);
int sideband_fd(const struct sideband *s); /* readable when a buffer is filling */
/* Changes come in order for each CPU, but not across them. Returns how many the kernel lost. */
uint64_t sideband_drain(struct sideband *s, change_fn *fn, void *ctx);
void sideband_free(struct sideband *s); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sideband, sideband_free)
