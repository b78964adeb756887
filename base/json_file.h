/* A program's own small files of state. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Fails with -ENOENT if there is none, and with -EBADMSG if it is not a JSON object. */
int json_file_read(const char *path, json_t **out, struct error *err);
/* Whole and durably, or not at all. Only its owner can read it. */
int json_file_write(const char *path, const json_t *json, struct error *err);
