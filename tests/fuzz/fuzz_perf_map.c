/* Any bytes as a perf map that grows, and is then rewritten. A name must be from its own line. */
#include <stdlib.h>
#include <string.h>

#include "symbols/perf_map.h"

#define PROBED_BYTES 0x400
#define PROBE_STEP 29

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_and_probe(struct perf_map *map, const uint8_t *data, size_t size)
{
	struct reader r = { -1, data, size };
	struct function f;

	perf_map_update(map, &r, size);
	for (uint64_t address = 0; address < PROBED_BYTES; address += PROBE_STEP)
		if (perf_map_find(map, &r, address, &f) &&
		    (f.start > address || !*f.name || strchr(f.name, '\n') ||
		     !memmem(data, size, f.name, strlen(f.name))))
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct perf_map *map = perf_map_new();

	read_and_probe(map, data, size / 2);
	read_and_probe(map, data, size);
	read_and_probe(map, data + size / 3, size - size / 3);
	perf_map_free(map);
	return 0;
}
