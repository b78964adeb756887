/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the program that loaded these calls a task. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/kernel_types.h"
#include "bpf/shared.h"

#define MAX_NAMESPACE_LEVELS 8

const volatile __u32 pid_namespace = 0; /* its inode; 0 for the host's own */

static __always_inline struct upid *at_level(struct pid *pid, __u64 level)
{
	char *numbers = __builtin_preserve_access_index((char *)&pid->numbers);

	return (struct upid *)(numbers + level * bpf_core_type_size(struct upid));
}

static __always_inline __u32 visible_tid(struct task_struct *task)
{
	if (!pid_namespace)
		return BPF_CORE_READ(task, pid);

	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	__u32 level = BPF_CORE_READ(pid, level);

	for (__u64 i = 0; i < MAX_NAMESPACE_LEVELS && i <= level; i++) {
		struct upid *upid = at_level(pid, i);

		if (BPF_CORE_READ(upid, ns, ns.inum) == pid_namespace)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

static __always_inline __u32 visible_pid(struct task_struct *task)
{
	return visible_tid(BPF_CORE_READ(task, group_leader));
}

static __always_inline __u32 own_pid(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
	struct upid *upid = at_level(pid, BPF_CORE_READ(pid, level));

	return BPF_CORE_READ(upid, nr);
}
