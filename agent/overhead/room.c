#include "agent/overhead/room.h"

#include <glib.h>

#define MIB (UINT64_C(1) << 20)
#define SPARE_WITHOUT_LIMIT (64 * MIB)
#define LEAST_SPARE (4 * MIB)
#define LEAST_CACHE MIB
#define USUAL_START (32 * MIB)
#define MOST_BACKLOG (16 * MIB)
/* Percentages of the limit. */
#define TIGHT_ABOVE 90
#define ROOMY_BELOW 70

struct room room_new(uint64_t limit_bytes, uint64_t resident_bytes)
{
	uint64_t spare = limit_bytes
				 ? MAX(limit_bytes, resident_bytes + LEAST_SPARE) - resident_bytes
				 : SPARE_WITHOUT_LIMIT;

	/* The rest is for a file that is being read, for processes, and for batches that wait. */
	return (struct room){ limit_bytes, spare / 5, spare * 3 / 5, spare * 3 / 5 };
}

uint64_t room_for_backlog(uint64_t limit_bytes)
{
	return CLAMP(limit_bytes / 2, USUAL_START / 2 + MIB, USUAL_START / 2 + MOST_BACKLOG) -
	       USUAL_START / 2;
}

bool room_is_tight(const struct room *r, uint64_t resident_bytes)
{
	return r->limit_bytes && resident_bytes > r->limit_bytes / 100 * TIGHT_ABOVE;
}

bool room_adapt(struct room *r, uint64_t resident_bytes, uint64_t cached_bytes)
{
	uint64_t before = r->cache_bytes;

	if (room_is_tight(r, resident_bytes)) {
		r->cache_bytes = MAX(MIN(before, cached_bytes) / 2, LEAST_CACHE);
		return r->cache_bytes < before;
	}
	if (resident_bytes < r->limit_bytes / 100 * ROOMY_BELOW)
		r->cache_bytes = MIN(2 * before, r->most_cache_bytes);
	return true;
}
