/* Standard output. */
#pragma once

#include "base/flags.h"

/* The lesser of the terminal's width and $COLUMNS; 0 if there is neither. */
size_t terminal_width(void);
size_t terminal_height(void);
int terminal_print(const GString *text, struct error *err);
/* Reads --format for a command that has a table and JSON. Fails with -EINVAL. */
int terminal_wants_json(const GArray *flags, bool *as_json, struct error *err);
