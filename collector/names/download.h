/* One request to a debuginfod server. */
#pragma once

#include <stdatomic.h>

#include "collector/names/shelf.h"

/* Fails with -EINVAL unless url can be a server's. */
int download_check_url(const char *url, const char *example, struct error *err);
/*
 * Puts the debug file with this build ID on the shelf. Blocks until it is done or *stop is set.
 * Fails with -ENOENT if the server has none, and with -EHOSTDOWN if it does not answer at all.
 */
int download_debug_file(const char *url, const char *id, struct shelf *shelf,
			const atomic_bool *stop, struct error *err);
