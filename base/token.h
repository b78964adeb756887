/* The admin token. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Reads a file that holds one token. */
int token_read(const char *path, char **token, struct error *err);
/* Reads admin.token in dir, after writing a random one if there is none. */
int token_load(const char *dir, char **token, struct error *err);
/* Whether an Authorization header, which may be NULL, has a bearer token other than this one. */
bool token_is_wrong(const char *authorization, const char *token);
/* Whether it has this very token. */
bool token_is_right(const char *authorization, const char *token);
