/* The kernel's records of fork, exec, mmap and exit, which also cover processes that are gone. */
#pragma once

#include <stddef.h>

#include "agent/process/change.h"
#include "base/error.h"

typedef struct sideband Sideband;

int sideband_open(const GArray *cpus, struct sideband **out, struct error *err);
/* One for each of the CPUs, readable when its buffer is filling. */
int sideband_fd(const struct sideband *s, size_t i);
/* Changes come in order for each CPU, but not across them. Returns how many the kernel lost. */
uint64_t sideband_drain(struct sideband *s, change_fn *fn, void *ctx);
void sideband_free(struct sideband *s); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sideband, sideband_free)
