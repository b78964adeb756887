#pragma once

#include "base/error.h"

/*
 * Creates a private folder if need be, and holds it against other processes until *fd is closed.
 * Messages call the other process `owner`, and suggest `flag`.
 */
int folder_claim(const char *path, const char *owner, const char *flag, int *fd, struct error *err);
