/* What the commands that examine this host share: settings in, a table or JSON out. */
#pragma once

#include <jansson.h>

#include "agent/pmu/catalog.h"

struct host_command {
	const char *name, *about;
	const struct flag *own_flags; /* or NULL */
	enum audience audience;
	/* Returns the exit status. Whatever it puts in *answer is printed, also after a failure. */
	int (*examine)(const struct catalog *c, const GArray *flags, json_t **answer);
	void (*render)(const json_t *answer, size_t width, GString *out);
};

int host_command_run(const struct host_command *command, int argc, char **argv);
