/* doctor --verify: both estimators against plain counting, on this host's own hardware. */
#pragma once

#include <jansson.h>

#include "settings/settings.h"

struct verify_opts {
	const struct settings *settings; /* an engine or a window in them is the only one tried */
	int64_t duration_ns;             /* of each run */
};

/* docs/api.md describes the object. It fails only if there is no truth to compare with. */
int verify_run(const struct verify_opts *opts, json_t **out, struct error *err);
void verify_render(const json_t *verify, size_t width, GString *out);
