/* The agent's own settings, from its flags, its file and its environment. */
#pragma once

#include "exporter/destination.h"
#include "settings/settings.h"

/* Fills s, which is then to be cleared, and checks it as far as that opens no counter. */
int config_read(const GArray *flags, struct settings *s, struct error *err);
/* Reads the files that they name for the collector. */
int config_destination(const struct settings *s, struct destination **out, struct error *err);
