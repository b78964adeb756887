/* The agent as a service: it profiles, delivers, reloads on SIGHUP, and ends on SIGTERM. */
#pragma once

#include "settings/settings.h"

/* s is what config_read() made of the flags. Returns once it has been stopped. */
int daemon_run(const GArray *flags, const struct settings *s, struct error *err);
