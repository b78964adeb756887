/*
 * Output that leaves an existing file alone until there is something to replace it with.
 * Writes go to a hidden file beside the target, and publishing renames that. Devices and pipes
 * are written directly.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

typedef struct outfile Outfile;

int outfile_open(const char *path, struct outfile **out, struct error *err);
int outfile_write(struct outfile *f, const void *data, size_t len, struct error *err);
/* Puts what was written in place, durably. Later writes append. Does nothing a second time. */
int outfile_publish(struct outfile *f, struct error *err);
/* Whether publishing would replace a file that has content. */
bool outfile_would_replace(const struct outfile *f);
/* Discards whatever was never published. Accepts NULL. */
void outfile_free(struct outfile *f);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Outfile, outfile_free)
