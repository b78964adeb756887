/* What /proc says of processes that are running now. One that has gone is no error. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "agent/process/change.h"

bool procfs_exists(uint32_t pid);
/* The process that a thread belongs to, or 0. */
uint32_t procfs_process_of(uint32_t tid);
/* A new array of uint32_t: root and all that descend from it. */
GArray *procfs_family(uint32_t root);

/* What tells apart the programs that have had one PID. */
struct program {
	uint32_t parent;
	uint64_t started_ticks, start_stack;
};

bool procfs_program(uint32_t pid, struct program *out);
/* Whether pid is still the process that started then, by the clock since boot. */
bool procfs_started_at(uint32_t pid, uint64_t started_ns);

/* Describes a process as found, then its executable mappings. */
void procfs_scan_one(uint32_t pid, change_fn *fn, void *ctx);
void procfs_scan(change_fn *fn, void *ctx);
/* The second half of that, from the text of /proc/PID/maps. c gives the PID and the time. */
void procfs_parse_maps(char *text, struct change c, change_fn *fn, void *ctx);
