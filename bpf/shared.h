/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the BPF programs and the agent share. None of it leaves the host. */
#pragma once

#include <linux/types.h>

#define WINDOW_MAX_COUNTERS 12
#define SAMPLE_MAX_FRAMES 127 /* of each stack; the kernel's default limit */
#define CALIBRATION_MAX_WINDOWS 32

enum window_status {
	WINDOW_VALID,
	WINDOW_UNOPENED,
	WINDOW_SWITCHED,
	WINDOW_TOO_SHORT,
	WINDOW_TOO_LONG,
	WINDOW_COUNTERS_STOPPED,
};

/* The map of followed processes has one of these bytes for every possible PID. */
enum follow {
	FOLLOW_NO,
	FOLLOW_YES,
	FOLLOW_CHILDREN_ONLY,
};
#define FOLLOW_PIDS (4 << 20)
#define FOLLOW_PAGE 4096

struct window {
	__u64 closed_ns;
	__u64 opened_at; /* the user address if the task has one, or else the kernel's */
	__u32 length_ns;
	__u32 status;                      /* enum window_status */
	__u64 counts[WINDOW_MAX_COUNTERS]; /* zero unless valid */
};
_Static_assert(sizeof(struct window) == 120, "shared with BPF");

struct sample_record {
	struct window window;
	__u64 cgroup_id;
	__u32 pid; /* in the agent's namespace; 0 if it has none there */
	__u32 period_us;
	char thread_name[16];
	__u16 kernel_frames;
	__u16 user_frames;
	__u32 is_kernel_thread;
	__u32 tid; /* in the host's namespace */
	__u32 reserved;
	__u64 frames[]; /* the kernel's, then the user's, each innermost first */
};
_Static_assert(sizeof(struct sample_record) == 168, "shared with BPF");

/* One per CPU, mapped into the agent. */
struct cpu_state {
	/* The agent writes these when it has re-armed the timers. */
	__u64 period_ns;
	__u64 arms;
	/* The programs write the rest. */
	__u64 seen_period_ns;
	__u64 seen_arms;
	__u64 last_close_ns;
	__u64 closes;
	__u64 capture_ns; /* spent on stacks and the ring buffer */
	__u64 lost;       /* samples that found the ring buffer full */
};
_Static_assert(sizeof(struct cpu_state) == 64, "shared with BPF, and one cache line");
