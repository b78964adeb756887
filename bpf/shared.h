/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the BPF programs and the agent share. None of it leaves the host. */
#pragma once

#include <linux/types.h>

#define WINDOW_MAX_COUNTERS 12
#define SAMPLE_MAX_FRAMES 127 /* of each stack; the kernel's default limit */
#define CALIBRATION_MAX_WINDOWS 32
#define PS_PER_NS 1000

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
	__u32 length_ns; /* by the clock; where cycles end windows, counts[0] is the real length */
	__u32 status;    /* enum window_status */
	__u64 counts[WINDOW_MAX_COUNTERS]; /* zero unless valid */
};
_Static_assert(sizeof(struct window) == 120, "shared with BPF");

struct sample_record {
	struct window window;
	__u64 cgroup_id;
	__u32 pid;       /* in the agent's namespace; 0 if it has none there */
	__u32 period_us; /* the CPU time that it stands for */
	char thread_name[16];
	__u16 kernel_frames;
	__u16 user_frames;
	__u32 is_kernel_thread;
	__u32 tid; /* in the host's namespace */
	__u32 group;
	__u32 ps_per_cycle; /* where cycles end windows; or else 0 */
	__u32 reserved;
	__u64 frames[]; /* the kernel's, then the user's, each innermost first */
};
_Static_assert(sizeof(struct sample_record) == 176, "shared with BPF");

enum cpu_mode {
	MODE_OFF,
	MODE_ARMING, /* the agent is moving the trigger, or changing the group */
	MODE_SAMPLING,
	MODE_CALIBRATING, /* the agent has borrowed the trigger, to measure its own windows */
};

/* What a CPU has done since the programs were loaded. */
struct cpu_usage {
	__u64 closes;
	__u64 capture_ns; /* spent on stacks and the ring buffer */
	__u64 lost;       /* samples that found the ring buffer full */
	__u64 throttles;
};

/* What tells how fast a CPU runs: time and cycles, summed since the programs were loaded. */
struct cpu_speed {
	__u64 steady_ns, steady_cycles; /* of long periods in which one task ran throughout */
	__u64 windows, window_ns, window_cycles; /* of valid windows */
};

/* One per CPU, mapped into the agent. Lengths are in the trigger's unit: cycles or nanoseconds. */
struct cpu_state {
	/* The agent writes these, while the mode is MODE_ARMING. */
	__u64 period, window;
	__u64 min_length, max_length; /* between which a window is plausible */
	__u32 ps_per_cycle;
	__u32 group; /* as the batch numbers it */
	__u32 n_counters;
	__u32 arms;
	__u32 mode; /* enum cpu_mode */

	/* The programs write the rest. */
	__u32 seen_arms;
	__u64 seen_period;
	__u64 last_close; /* when, in the trigger's unit; 0: never */
	__u64 owed;       /* what the next sample must stand for, besides its own period */
	__u32 misses;     /* windows in a row whose length was far off */
	__u32 broken;     /* arms, as it was when the trigger lost its distance */
	/* The long period that is running, as it began. */
	__u64 stretch_start_ns, stretch_task, stretch_switches;
	__u64 stalled; /* whether it has been throttled */
	struct cpu_speed speed;
	struct cpu_usage usage;
};
_Static_assert(sizeof(struct cpu_state) == 192, "shared with BPF, and whole cache lines");
