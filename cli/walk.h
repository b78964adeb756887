/* The files under the paths that a user named. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "base/error.h"

struct walked {
	const char *path;
	bool named;         /* by the user, rather than found in a folder */
	int fd;             /* of a regular file, for this call only; or else -1 */
	const char *reason; /* why it could not be read; NULL also for what is no regular file */
};

typedef void walk_fn(void *ctx, const struct walked *file);

/*
 * Calls fn once for each file, whatever links it has, in order of name. Inside a folder, links to
 * files are followed, and links to folders are not. paths is NULL-terminated.
 */
void walk(const char *const *paths, walk_fn *fn, void *ctx);
/* Never waits for a pipe. Fails with -EINVAL for anything but a regular file. */
int open_regular(const char *path);
