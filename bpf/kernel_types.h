/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel's fields that the programs read. libbpf finds their offsets in the kernel's BTF. */
#pragma once

#define PF_KTHREAD 0x00200000

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct task_struct {
	unsigned int flags;
	int pid;
	int tgid;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	unsigned long nvcsw;
	unsigned long nivcsw;
};

struct hw_perf_event {
	unsigned long long interrupts; /* all ones while the event is throttled */
};

struct perf_event {
	struct hw_perf_event hw;
};

/* What a perf_event program's context really points to. */
struct bpf_perf_event_data_kern {
	struct perf_event *event;
};

#pragma clang attribute pop
