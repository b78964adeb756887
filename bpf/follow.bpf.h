/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Which processes are sampled, and what the agent calls them. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/kernel_types.h"
#include "bpf/shared.h"

#define MAX_NAMESPACE_LEVELS 8

const volatile bool follow_some = false;
const volatile __u32 pid_namespace = 0; /* its inode; 0 for the host's own */

/* Every fork overwrites its PID's byte, so this cannot fill up, and a reused PID starts afresh. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, FOLLOW_PIDS / FOLLOW_PAGE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, FOLLOW_PAGE);
} followed SEC(".maps");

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

static __always_inline __u8 *follow_byte(__u32 pid)
{
	__u32 page = pid / FOLLOW_PAGE;
	__u8 *bytes = bpf_map_lookup_elem(&followed, &page);

	return bytes ? bytes + (pid & (FOLLOW_PAGE - 1)) : NULL;
}

static __always_inline bool is_followed(__u32 pid)
{
	if (!follow_some)
		return true;

	__u8 *byte = follow_byte(pid);
	return byte && *byte == FOLLOW_YES;
}

SEC("raw_tp/sched_process_fork")
int follow_fork(struct bpf_raw_tracepoint_args *ctx)
{
	struct task_struct *parent = (struct task_struct *)ctx->args[0];
	struct task_struct *child = (struct task_struct *)ctx->args[1];

	if (BPF_CORE_READ(child, pid) != BPF_CORE_READ(child, tgid))
		return 0;

	__u8 *from = follow_byte(visible_pid(parent));
	__u8 *to = follow_byte(visible_pid(child));

	if (to)
		*to = from && *from != FOLLOW_NO ? FOLLOW_YES : FOLLOW_NO;
	return 0;
}
