/* Whether a release of the agent costs more than the one that the same hosts ran before it. */
#pragma once

#include "collector/rollout/members.h"

/* A new array, with an object for each pair of releases. docs/api.md has the fields. */
json_t *upgrades_describe(const struct members *members, int64_t now_ns);
