/*
 * What the settings `include` and `exclude` mean: a sample is kept if no exclusion matches, and
 * any inclusion does or there is none. No system calls.
 */
#pragma once

#include "agent/labels/cgroup.h"
#include "bpf/shared.h"
#include "settings/settings.h"

/* What the BPF programs must know to leave cgroups out. */
struct filter_plan {
	bool has_paths;           /* some rule is a cgroup's path */
	bool has_cgroup_rules;    /* some cgroup may be left out as a whole */
	bool needs_included_path; /* every inclusion is a path */
	bool agent_judges;        /* paths alone do not tell */
};

struct filter_plan filter_plan(const struct settings *s);
/* The enum path_match of all the rules that cover a path, which ends with a slash. */
uint32_t filter_match_path(const struct settings *s, const char *path);

/* False if no sample from these cgroups could be kept. matches is an enum path_match. */
bool filter_admits(const struct settings *s, const struct cgroup_labels *labels, uint32_t matches);
/* For a sample from admitted cgroups. labels has names and values in turns; the first one counts.
 */
bool filter_keeps(const struct settings *s, const GPtrArray *labels, uint32_t matches);

/* How much the API server has told of a sample's pod. All is known of a sample that is in none. */
enum pod_knowledge {
	POD_KNOWN,
	POD_CONTAINER_UNKNOWN,
	POD_UNKNOWN,
};

/* Whether some rule is about a label that is then missing, so that the sample cannot be judged. */
bool filter_needs_pod(const struct settings *s, enum pod_knowledge known);
