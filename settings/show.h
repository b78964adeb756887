/* Settings as text that reads back the same. */
#pragma once

#include "settings/settings.h"

/* A new text for a setting that is no list; NULL if it has no value. */
char *settings_show(const struct settings *s, const char *name);
/* Appends all the agent's settings as YAML, each with its origin in a comment. */
void settings_print(const struct settings *s, unsigned int cpus, GString *out);
