/* The agent's own settings, from its flags, its file and its environment. */
#pragma once

#include "settings/settings.h"

/* Fills s, which is then to be cleared, and checks it as far as that opens no counter. */
int config_read(const GArray *flags, struct settings *s, struct error *err);
