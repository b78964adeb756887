/*
 * Opens files on a process's behalf. Its paths are its own to choose, so they are followed only
 * inside a root, and what they lead to is checked before it is opened. All of this can block.
 */
#pragma once

#include <sys/stat.h>

#include "agent/process/processes.h"

#define SEEKER_PIDS 4

/* A process as one sample saw it. It may be gone, so its relatives' roots are tried too. */
struct seeker {
	uint32_t pids[SEEKER_PIDS]; /* the thread, the process, its parent and that one's; or 0 */
	uint32_t uid, mount_namespace;
	uint64_t started_ns, start_stack;
	int64_t alive_ns;
};

struct seeker seeker_of(struct processes *table, const struct process *p,
			const struct sample_record *r);
bool seeker_still_runs(const struct seeker *who);

/* The four below return O_PATH descriptors, or -1. */

/* The file of a mapping, if it still holds what it did at the sample. */
int reach_mapped(const struct seeker *who, const struct backing *b, struct stat *st);
/* A regular file in its root that its user may read. */
int reach_readable(const struct seeker *who, const char *path, bool through_links);
int reach_folder(const struct seeker *who, const char *path);
/* A link is not followed, nor a mount. */
int reach_entry(int folder, const char *name);

/* Opens for reading what such a descriptor points to. */
int reach_open(int path_fd);
/* Whether this process would find it by the same path, once the other has gone. */
bool reach_is_ours(const struct seeker *who, int fd, const char *path);
/* Whether reading it may wait for some server. An overlay's folder may, whatever this says. */
bool reach_is_remote(int fd);
/* Both take one of a file's times. */
bool reach_predates_sample(const struct seeker *who, struct timespec changed);
bool reach_predates_mapping(const struct backing *b, struct timespec changed);
