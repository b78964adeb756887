/* doctor --verify: windows against plain counting, on this host's own hardware. */
#pragma once

#include <jansson.h>

#include "cli/verify/kernels.h"
#include "settings/settings.h"

#define VERIFY_TOLERANCE 0.05

struct verify_opts {
	const struct settings *settings; /* an engine or a window in them is the only one tried */
	int64_t duration_ns;             /* of each run */
};

/* docs/api.md describes the object. It fails only if there is no truth to compare with. */
int verify_run(const struct verify_opts *opts, json_t **out, struct error *err);
void verify_render(const json_t *verify, size_t width, GString *out);

/* Adds "kernels", "worst_error", "ok" and "unsteady" to a run, from its report and the counts
 * around it. */
void verify_judge(json_t *run, const json_t *report, const struct truth *before,
		  const struct truth *after);
/* The first engine's shortest window that is ok, as all its longer ones are; or JSON's null. */
json_t *verify_recommend(const json_t *runs);
