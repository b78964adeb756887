/* Messages for people: one line each, on standard error, from any thread. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "base/error.h"

void log_info(const char *fmt, ...) G_GNUC_PRINTF(1, 2);
void log_warn(const char *fmt, ...) G_GNUC_PRINTF(1, 2);
/* Logs err and returns status, for `return log_fail(..)` at the top of a command. */
int log_fail(const struct error *err, enum status status);

/* A line that the next message overwrites. Shown only on a terminal. */
void log_progress(const char *fmt, ...) G_GNUC_PRINTF(1, 2);
void log_progress_end(void);
