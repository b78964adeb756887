/*
 * Runs work that a hung file server could block for ever, on a thread that can be left behind.
 * For one calling thread at a time.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Whose errand it is, and what it may wait for. */
struct errand_key {
	uint32_t uid, mount_namespace;
	uint32_t pid;    /* if only this process is at fault; or else 0 */
	uint64_t device; /* of a file server; or else 0 */
};

/*
 * Returns true once fn(data) has run. Otherwise data is no longer the caller's, and is released
 * when fn is done with it: it took too long, or one with the same key is still stuck, or too many.
 */
bool errand_run(void (*fn)(void *data), void *data, GDestroyNotify release, struct errand_key key);
