/* Which hosts try a version first. The same fleet always gives the same ones. */
#pragma once

#include "collector/rollout/members.h"
#include "collector/rollout/versions.h"

/*
 * Adds names to the array `chosen` until it has the size of `stage`, or no host is left that the
 * version would change. Fails with -ENODATA if it stays empty.
 */
int canaries_choose(const struct version *v, const json_t *stage, const struct versions *versions,
		    const struct members *members, int64_t now_ns, json_t *chosen,
		    struct error *err);
