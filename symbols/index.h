/* Finds entries of a file by their addresses, in eight bytes each. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INDEX_MAX_ENTRIES (2 << 20)

struct index {
	uint64_t base;  /* addresses are within 4 GiB above it */
	uint64_t *keys; /* the address's offset in the upper half, and the entry in the lower */
	size_t len, room;
	bool partial; /* some entry did not fit */
};

void index_init(struct index *x, uint64_t base, uint64_t most_entries);
void index_add(struct index *x, uint64_t address, uint32_t entry);
void index_finish(struct index *x);
/* How many keys have an address up to this one. */
size_t index_count_to(const struct index *x, uint64_t address);
void index_clear(struct index *x);

static inline uint64_t index_address(const struct index *x, size_t i)
{
	return x->base + (x->keys[i] >> 32);
}

static inline uint32_t index_entry(const struct index *x, size_t i)
{
	return (uint32_t)x->keys[i];
}
