/* Whether each metric works on this host, as `metrics` and `doctor` both say it. */
#pragma once

#include <jansson.h>

#include "agent/pmu/catalog.h"

/* Each is tried by itself, beside the counters that the engine would hold. */
json_t *metric_list(const struct catalog *c, const GPtrArray *names, enum engine engine);
