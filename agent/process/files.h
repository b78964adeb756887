/* Names for user addresses: finds the file that a process mapped, and caches its functions. */
#pragma once

#include "agent/process/frame.h"
#include "agent/process/processes.h"

struct files;

struct files *files_new(void);
/* Returns false if the process has no code at address. */
bool files_name(struct files *f, const struct process *p, uint64_t address, struct frame *out);
/* Drops the least recently used files while the cache is over its limit. */
void files_tidy(struct files *f);
/* How many mappings' files could not be read since the last call. */
uint64_t files_take_unreadable(struct files *f);
void files_free(struct files *f); /* accepts NULL */
