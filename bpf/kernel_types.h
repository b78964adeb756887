/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel's fields that the programs read. libbpf finds their offsets in the kernel's BTF. */
#pragma once

#define PF_KTHREAD 0x00200000
#define TASK_DEAD 0x80

enum cgroup_subsys_id {
	cpu_cgrp_id,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
	unsigned int inum;
	unsigned long long ns_id; /* from Linux 6.18 */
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

struct mnt_namespace {
	struct ns_common ns;
	unsigned long long seq; /* before that */
};

struct nsproxy {
	struct mnt_namespace *mnt_ns;
};

struct inode {
	unsigned long i_ino;
	long long i_size;
	unsigned int i_generation;
};

struct file {
	struct inode *f_inode;
};

struct mm_struct {
	unsigned long start_stack;
	struct file *exe_file;
};

struct list_head {
	struct list_head *next;
};

struct kernfs_node {
	const char *name;
	unsigned long long id;
};

struct cgroup_root {
	unsigned int subsys_mask;
	int hierarchy_id;
	char name[64];
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
	unsigned long long serial_nr;
};

struct cgroup {
	struct cgroup_subsys_state self;
	int level;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};

struct cgrp_cset_link {
	struct cgroup *cgrp;
	struct list_head cgrp_link;
};

struct css_set {
	struct cgroup *dfl_cgrp;
	struct list_head cgrp_links;
};

struct pt_regs {
	unsigned long sp;
};

struct task_struct {
	unsigned int __state; /* NOLINT(bugprone-reserved-identifier) */
	char comm[16];
	void *stack;
	unsigned int flags;
	unsigned int in_execve : 1;
	int pid;
	int tgid;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct mm_struct *mm;
	struct nsproxy *nsproxy;
	struct css_set *cgroups;
	unsigned long nvcsw;
	unsigned long nivcsw;
	unsigned long min_flt;
	unsigned long maj_flt;
	unsigned long long start_boottime;
	unsigned long long start_time;
};

/* Before Linux 5.14. */
struct task_struct___old {
	long state;
};

struct thread_struct___x86 {
	unsigned long fsbase;
};

struct task_struct___x86 {
	struct thread_struct___x86 thread;
};

struct thread_struct___arm64 {
	struct {
		unsigned long tp_value;
	} uw;
};

struct task_struct___arm64 {
	struct thread_struct___arm64 thread;
};

struct hw_perf_event {
	unsigned long long interrupts; /* all ones while the event is throttled */
};

struct perf_event_attr {
	unsigned long long precise_ip : 2;
};

typedef struct {
	struct {
		struct {
			long long counter;
		} a;
	} a;
} local64_t;

typedef struct {
	int counter;
} atomic_t;

struct perf_event {
	local64_t count;
	atomic_t event_limit; /* the overflows after which the kernel disables it */
	struct perf_event_attr attr;
	struct hw_perf_event hw;
	unsigned long long id;
};

/* A perf_event program's context. The registers before this field differ by architecture. */
struct bpf_perf_event_data {
	unsigned long long sample_period;
};

/* What that context really points to. */
struct bpf_perf_event_data_kern {
	void *regs;
	struct perf_event *event;
};

#pragma clang attribute pop
