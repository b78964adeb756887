/*
 * Runs work that a hung file server could block for ever, on a thread that can be left behind.
 * For one calling thread at a time.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * Returns true once fn(data) has run. Otherwise data is no longer the caller's, and is released
 * when fn is done with it: it took too long, or one with the same key is still stuck.
 */
bool errand_run(void (*fn)(void *data), void *data, GDestroyNotify release, uint64_t key);
