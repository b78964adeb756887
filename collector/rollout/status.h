/* Versions and hosts, as the routes show them. The JSON is new, and shares nothing. */
#pragma once

#include "collector/rollout/members.h"
#include "collector/rollout/versions.h"

struct scene {
	const struct versions *versions;
	const struct members *members;
	int64_t now_ns;
};

/* With what its hosts made of it, if it is current. It need not be stored yet. */
json_t *status_of_version(const struct scene *s, const struct version *v, bool with_series);
/* Lists at most `limit` hosts, those in trouble first. */
json_t *status_of_fleet(const struct scene *s, size_t limit);
/* Appends series for Prometheus. */
void status_describe(const struct scene *s, GString *out);
