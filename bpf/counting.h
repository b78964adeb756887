/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the programs that count at context switches share with their owner. */
#pragma once

#include <linux/types.h>

#define COUNTING_MAX_COUNTERS 64
/* One context switch in so many is timed. Odd, since two tasks often take turns. */
#define COUNTING_TIMED_EVERY 17

/* Who gets the counts of a slice. */
enum payee {
	PAYEE_PROCESS, /* one account, for a process and for what it starts */
	PAYEE_THREAD,  /* likewise */
	PAYEE_CGROUPS, /* the innermost of some cgroups that the task is in */
	PAYEE_SERVICES,
};

struct account_key {
	/* A flush moves its CPU on to the next, which leaves the older accounts to the reader. */
	__u64 generation;
	__u64 id; /* a cgroup's, or a membership */
	char command[16];
	__u32 flags; /* enum sample_flag */
	/* As in a sample, if labels come from environments. */
	__u32 pid;
	__u64 started_ns, start_stack;
};

struct account_count {
	__u64 value;
	__u64 stopped_ns; /* of the account's time, that in which the counter did not run */
};

/* The map's values end after the counters that are in use. */
struct account {
	__u64 time_ns, switches;
	struct account_count counts[COUNTING_MAX_COUNTERS];
};

/* Since the programs were loaded. */
struct counting_usage {
	__u64 switches, spent_ns;
	__u64 untracked_tasks; /* new ones that found their table full */
	__u64 unbooked_ns;     /* CPU time that found no account */
};
