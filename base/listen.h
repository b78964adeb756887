/* A server's socket. An address is "HOST:PORT", "[V6]:PORT", or "PORT" for loopback. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Checks the form, and looks up no name. Fails with -EINVAL. */
int listen_check(const char *address, struct error *err);
/*
 * Gives the URL that results; port 0 takes a free one. Fails with -EINVAL for a mistake in the
 * address. With a danger, such as "could read X; do Y", it also does so for one beyond loopback.
 */
int listen_on(const char *address, const char *danger, int *fd, char **url, struct error *err);
/* Whether only this host can reach the socket. */
bool listen_is_loopback(int fd);
