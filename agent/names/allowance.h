/* One user's costly files may take a tenth of the agent's time, and a few seconds at once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ALLOWANCE_SLOTS 61

/* All zero at first. Users, and files, may come to share a slot. */
struct allowance {
	int64_t paid_off_ns[ALLOWANCE_SLOTS];
	uint64_t slow_inodes[ALLOWANCE_SLOTS];
};

/* Work is costly if the caller says so, or if this inode, which may be 0, was slow before. */
bool allowance_refuses(const struct allowance *a, uint32_t uid, uint64_t inode, bool costly,
		       int64_t now_ns);
/* Returns whether the work was slow, and so counted. */
bool allowance_charge(struct allowance *a, uint32_t uid, uint64_t inode, int64_t took_ns,
		      int64_t slow_ns, int64_t now_ns);
