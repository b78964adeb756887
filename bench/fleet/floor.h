/* The least that a durable collector could do: decode each batch, append it to a file, and sync. */
#pragma once

#include <jansson.h>

#include "bench/fleet/draw.h"

/* Gives the samples, and the CPU time that this took for them. The file is a recording. */
int floor_measure(const struct drawer *d, const char *path, json_t **out, struct error *err);
