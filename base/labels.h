/* The names that labels may have. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define LABEL_MAX_NAME 64
#define LABEL_MAX_VALUE 256

/* The labels that the agent sets by itself, NULL-terminated. */
extern const char *const builtin_labels[];

/* Fails with -EINVAL unless name is an identifier that no field of a report's rows has. */
int label_check_name(const char *name, struct error *err);
