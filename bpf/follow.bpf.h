/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Which processes are sampled. */
#pragma once

#include "bpf/pids.bpf.h"

const volatile bool follow_some = false;

/* Every fork overwrites its PID's byte, so this cannot fill up, and a reused PID starts afresh. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, FOLLOW_PIDS / FOLLOW_PAGE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, FOLLOW_PAGE);
} followed SEC(".maps");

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
