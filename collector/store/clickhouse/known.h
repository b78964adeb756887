/* The ids that a collector has lately sent to each shard. It forgets some when it is full. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct known;

struct known *known_new(void);
void known_free(struct known *k);
/* Starts to load the place of an id that is about to be added. */
void known_expect(const struct known *k, uint64_t id);
/* Returns whether it is new to that shard. Ids must be hashes. */
bool known_add(struct known *k, uint64_t id, size_t shard);
void known_remove(struct known *k, uint64_t id, size_t shard);
void known_forget(struct known *k, size_t shard);
