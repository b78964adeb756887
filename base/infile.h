/* Reading a whole file that should be small. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* A new NUL-terminated copy. Stops reading at the limit, so a device or a pipe is safe too. */
int infile_read(const char *path, size_t max_bytes, char **text, size_t *len, struct error *err);
/* A new copy of a line of sysfs or /proc, trimmed; NULL if it cannot be read. */
char *infile_value(const char *path_format, ...) G_GNUC_PRINTF(1, 2);
/* The same for one that is read again and again. *fd starts as -1, and keeps it open. */
char *infile_value_again(int *fd, const char *path);
