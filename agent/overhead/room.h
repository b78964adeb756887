/* How the memory that the limit leaves is shared out, and what gives way. No system calls. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct room {
	uint64_t limit_bytes; /* 0: none */
	uint64_t batch_bytes;
	uint64_t cache_bytes, most_cache_bytes; /* for files and perf maps together */
};

/* resident_bytes is what the agent takes before its first sample. */
struct room room_new(uint64_t limit_bytes, uint64_t resident_bytes);
/* For batches that wait for the collector. */
uint64_t room_for_backlog(uint64_t limit_bytes);
/* Whether memory is so near the limit that something must go. */
bool room_is_tight(const struct room *r, uint64_t resident_bytes);
/* Lowers or raises the caches' part. Returns false if it is tight, and they can give no more. */
bool room_adapt(struct room *r, uint64_t resident_bytes, uint64_t cached_bytes);
