/* Picks the named variables out of an environment's bytes. No system calls. */
#pragma once

#include <glib.h>

/*
 * A new array with a value for each struct env_label in wanted: valid UTF-8 of at most
 * LABEL_MAX_VALUE bytes, or "". NULL if the program has written over its environment.
 */
char **variables_pick(const GArray *wanted, const char *bytes, size_t len);
