/* The labels that a Kubernetes pod gives its samples. No system calls. */
#pragma once

#include <jansson.h>

#include "agent/labels/cgroup.h"

struct pod_container {
	char id[CONTAINER_ID_LEN + 1];
	char *name, *version;
};

/* It never changes, so threads can share it. What it lacks is "". */
typedef struct pod {
	char uid[POD_UID_LEN + 1]; /* as its cgroup has it */
	char *name, *space;
	char *workload, *workload_kind;
	char **chosen;      /* a value for each pod-label */
	GArray *containers; /* struct pod_container: those that have started */
} Pod;

/* The UID in the cgroups of this v1.Pod. Borrowed from it. */
const char *pod_uid(const json_t *object);
/* wanted holds struct env_label. before is the same pod as it was last seen, or NULL. */
struct pod *pod_parse(const json_t *object, const GArray *wanted, const struct pod *before);
/* By the short form of its ID; or NULL. */
const struct pod_container *pod_container(const struct pod *pod, const char *id);

struct pod *pod_ref(struct pod *pod);
void pod_unref(struct pod *pod); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pod, pod_unref)
