/* The whole terminal, with keys as they are pressed. There is one, so this holds its state. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Returns a descriptor from which to read keys, or -1. */
int screen_enter(void);
/* Replaces what it shows. Lines beyond its height are left out. */
void screen_show(const char *text);
/* Leaves the terminal as it was. May be called again. */
void screen_leave(void);
