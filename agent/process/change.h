/* Something that happened to a process, from the kernel's side band or from /proc. */
#pragma once

#include <stdint.h>

enum change_kind {
	CHANGE_FORK,
	CHANGE_EXEC,   /* name is the command */
	CHANGE_FOUND,  /* in /proc; likewise */
	CHANGE_RENAME, /* likewise */
	CHANGE_MAP,    /* name is the path, or "" */
	CHANGE_EXIT,
	CHANGE_KERNEL_CODE, /* a BPF program or trampoline from start to end; gone if it has no name
			     */
};

struct change {
	enum change_kind kind;
	int64_t time_ns; /* monotonic */
	uint32_t pid;
	uint32_t parent;                            /* of a fork, or of what was found */
	uint64_t start, end, offset, device, inode; /* of an executable mapping */
	const char *name;
};

/* Borrows the change and its name. */
typedef void change_fn(void *ctx, const struct change *change);
