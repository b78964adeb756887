/* Standard output. */
#pragma once

#include "base/error.h"

/* $COLUMNS, or the terminal's own width; 0 if output goes elsewhere. */
size_t terminal_width(void);
int terminal_print(const GString *text, struct error *err);
