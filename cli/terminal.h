/* Standard output. */
#pragma once

#include "base/error.h"

/* The lesser of the terminal's width and $COLUMNS; 0 if there is neither. */
size_t terminal_width(void);
size_t terminal_height(void);
int terminal_print(const GString *text, struct error *err);
