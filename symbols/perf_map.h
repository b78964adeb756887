/*
 * The names that a runtime lists for the code that it generates: lines of START SIZE NAME, with the
 * numbers in hex. A later line replaces the earlier ones that it overlaps. Names stay in the file.
 */
#pragma once

#include <glib.h>

#include "symbols/function.h"
#include "symbols/section.h"

#define PERF_MAP_MAX_ENTRIES (256 << 10)

struct perf_map;

struct perf_map *perf_map_new(void);
/*
 * Reads the whole lines that were added since the last call, or starts afresh if the file has been
 * rewritten. Returns whether anything changed.
 */
bool perf_map_update(struct perf_map *m, struct reader *r, uint64_t file_bytes);
bool perf_map_find(const struct perf_map *m, struct reader *r, uint64_t address,
		   struct function *out);
/* Whether a limit has cost it names since the last call. */
bool perf_map_take_partial(struct perf_map *m);
size_t perf_map_bytes(const struct perf_map *m);
void perf_map_free(struct perf_map *m); /* accepts NULL */
