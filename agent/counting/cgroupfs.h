/* Cgroups as folders. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct cgroup_folder {
	char *name, *path;  /* as it was given, and in full */
	uint64_t id;        /* within its hierarchy */
	uint32_t hierarchy; /* 0 is v2 */
};

/* name is a folder, or a path in a hierarchy, where v2 goes first. Fails with -ENOENT. */
int cgroupfs_find(const char *name, struct cgroup_folder *out, struct error *err);
/* Whether inner is outer, or lies within it. */
bool cgroupfs_contains(const struct cgroup_folder *outer, const struct cgroup_folder *inner);
/* A new one of the same name is another. */
bool cgroupfs_still_exists(const struct cgroup_folder *c);
void cgroup_folder_clear(void *folder);

/* A new copy of where a v1 controller is mounted, or v2 for NULL; NULL if it is not. */
char *cgroupfs_mount(const char *controller);
