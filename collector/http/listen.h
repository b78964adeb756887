/* The collector's socket. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/*
 * Listens on "HOST:PORT", "[V6]:PORT" or "PORT", and gives the URL that results; port 0 takes a
 * free one. Fails with -EINVAL for a mistake in the address, or one beyond loopback unless allowed.
 */
int listen_on(const char *address, bool beyond_loopback, int *fd, char **url, struct error *err);
