/* What /proc says of processes that are running now. One that has gone is no error. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "agent/process/change.h"

/* The content of /proc/PID/name, or NULL. */
char *procfs_read(uint32_t pid, const char *name);
bool procfs_exists(uint32_t pid);
/* The process that a thread belongs to, or 0. */
uint32_t procfs_process_of(uint32_t tid);
/* A new array of uint32_t: root and all that descend from it. */
GArray *procfs_family(uint32_t root);
/* Describes every process as an exec, then its executable mappings. */
void procfs_scan(change_fn *fn, void *ctx);
/* Reads one line of /proc/PID/maps into c, which borrows from it. False unless executable. */
bool procfs_parse_mapping(const char *line, struct change *c);
