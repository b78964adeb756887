/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the BPF programs and the agent share. None of it leaves the host. */
#pragma once

#include "bpf/tap.h"

#define WINDOW_MAX_COUNTERS 12
#define SAMPLE_MAX_FRAMES 127 /* of each stack; the kernel's default limit */
#define SAMPLE_REGISTERS 34
#define STACK_CHUNK_BYTES 2048
#define STACK_MAX_BYTES (64ULL * STACK_CHUNK_BYTES)
#define CALIBRATION_MAX_WINDOWS 32
#define PS_PER_NS 1000
#define HAZARD_CERTAIN 1000
#define ODDS_BITS 12
#define YOUNG_PROCESS_NS 2000000000LL

enum window_status {
	WINDOW_VALID,
	WINDOW_UNOPENED,
	WINDOW_SWITCHED,
	WINDOW_TOO_SHORT,
	WINDOW_TOO_LONG,
	WINDOW_COUNTERS_STOPPED,
	WINDOW_INTERRUPTED,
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

enum sample_flag {
	SAMPLE_KERNEL_THREAD = 1,
	SAMPLE_IN_EXEC = 2,    /* its registers may be of a program that has gone */
	SAMPLE_HAS_STACK = 4,  /* and registers; without them, the record ends after its frames */
	SAMPLE_STACK_SHED = 8, /* the ring had no room for them */
	SAMPLE_UNJUDGED = 256, /* it has no addresses, since its cgroups may be excluded */
};

/*
 * The registers and the stack hold secrets. They are never copied out of the ring.
 *
 * An event sample has a weight. Its window is unopened and gives only the time, and as its
 * opened_at the address of the event, if the CPU was precise.
 */
struct sample_record {
	struct window window;
	__u64 membership;  /* see membership_record; 0 if unknown */
	__u64 started_ns;  /* the process, since boot */
	__u64 start_stack; /* where its program began; 0 once it has let go of its memory */
	__u32 pid;         /* in the agent's namespace; 0 if it has none there */
	__u32 visible_tid; /* likewise */
	__u32 own_pid;     /* as the process knows it */
	__u32 tid;         /* in the host's namespace */
	__u32 uid;
	__u32 mount_namespace; /* its inode; 0 while the process exits */
	char thread_name[16];
	__u32 period_us; /* the CPU time that it stands for */
	__u32 group;
	__u32 ps_per_cycle; /* where cycles end windows; or else 0 */
	__u32 flags;        /* enum sample_flag */
	__u64 weight;       /* in a tap's fixed point */
	__u32 hazard;       /* how likely an overflow was to spoil a window with these counts */
	__u16 counter;      /* an event sample's, in its group */
	__u16 watched;      /* whether event samples were being taken */
	__u16 kernel_frames;
	__u16 user_frames; /* as the kernel found them, by frame pointers */
	__u32 stack_bytes;
	__u64 stack_start;
	__u64 stack_holes;                   /* a bit for each chunk that could not be read */
	__u64 frames[2 * SAMPLE_MAX_FRAMES]; /* the kernel's, then the user's, innermost first */
	__u64 registers[SAMPLE_REGISTERS];   /* the start of the kernel's struct pt_regs */
	__u8 stack[];
};
_Static_assert(sizeof(struct sample_record) == 2544, "shared with BPF");
#define SAMPLE_HEADER_BYTES __builtin_offsetof(struct sample_record, frames)

#define CGROUP_MAX_DEPTH 32
#define MEMBERSHIP_TEXT_BYTES (12 << 10)
#define ADMISSION_BITS 2
#define ADMISSION_SETS 1024
#define ADMISSION_WAYS 8ULL
#define ADMISSION_SET(membership) ((membership) >> 54)

/* Whether the stacks of a membership may be copied. */
enum admission {
	ADMISSION_NONE,
	ADMISSION_PENDING, /* the agent will say */
	ADMISSION_GRANTED,
	ADMISSION_REFUSED,
};

enum hierarchy {
	HIERARCHY_UNIFIED = 'U',
	HIERARCHY_SYSTEMD = 'S',
	HIERARCHY_CPU = 'C', /* v1's, with that controller */
	HIERARCHY_OTHER = 'O',
};

enum path_match {
	PATH_INCLUDED = 1,
	PATH_EXCLUDED = 2,
};

struct path_key {
	__u32 bits;
	char path[256]; /* with a slash at its end */
};

/* Introduces a membership: one cgroup in each hierarchy. */
struct membership_record {
	__u64 zero;       /* where a sample has its time */
	__u64 membership; /* a hash of the cgroups' identities; its ADMISSION_BITS are zero */
	__u32 matches;    /* enum path_match */
	__u32 whole;      /* 0: the paths are too deep or too long */
	/* Lines of an enum hierarchy and a path that ends with a slash. No name has a newline. */
	char text[MEMBERSHIP_TEXT_BYTES];
};
#define MEMBERSHIP_HEADER_BYTES __builtin_offsetof(struct membership_record, text)
_Static_assert(MEMBERSHIP_HEADER_BYTES == 24, "shared with BPF");

enum cpu_mode {
	MODE_OFF,
	MODE_ARMING, /* the agent is moving the trigger, or changing the group */
	MODE_SAMPLING,
	MODE_CALIBRATING, /* the agent has borrowed the trigger, to measure its own windows */
};

/* What a CPU has done since the programs were loaded. */
struct cpu_usage {
	__u64 closes;
	__u64 capture_ns; /* in the programs, on windows and stacks */
	__u64 lost;       /* samples that found the ring buffer full */
	__u64 throttles;
	__u64 interrupts, calls; /* overflows of hardware counters, and of the kernel's own */
	__u64 events_lost;       /* event samples that found the ring buffer full */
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
	__u64 entry;                  /* from an overflow to its program */
	__u64 min_length, max_length; /* between which a window is plausible */
	__u32 ps_per_cycle;
	__u32 group; /* as the batch numbers it */
	__u32 n_counters;
	__u32 arms;
	__u32 mode;       /* enum cpu_mode */
	__u32 own_faults; /* without a perf event, windows read the thread's count of faults */
	__u32 unused;
	__u32 longest_window_ns;
	__u32 window_odds; /* the workload's time in windows over the rest, in fixed point */
	__u32 witness;     /* a counter of the group that needs the PMU, or WINDOW_MAX_COUNTERS */
	__u32 retunes;     /* at any time; odd while a tap's counter is stopped for a new period */

	/* The programs write the rest. */
	__u32 seen_arms;
	__u64 seen_period;
	__u64 last_close; /* when, in the trigger's unit; 0: never */
	__u64 owed;       /* what the next sample must stand for, besides its own period */
	__u32 misses;     /* windows in a row whose length was far off */
	__u32 broken;     /* arms, as it was when the trigger lost its distance */
	/* The long period that is running, as it began. */
	__u64 stretch_start_ns, stretch_task, stretch_switches;
	__u64 stalled;      /* whether it has been throttled */
	__u64 opened_ns;    /* 0 between windows */
	__u64 usual_length; /* of valid windows, lately */
	__u64 busy_ns;
	__u64 open_due;  /* when the next window should open, in the trigger's unit */
	__u64 rest;      /* the long period that the module will start at the next close */
	__u64 displaced; /* whether an event sample was being taken then */
	__u64 waited_ns; /* the witness, for its turn at the PMU */
	struct cpu_speed speed;
	struct cpu_usage usage;

	struct tap taps[WINDOW_MAX_COUNTERS]; /* by the counter's place in the group */
	__u64 padding[6];
};
_Static_assert(sizeof(struct cpu_state) == 1984, "shared with BPF, and whole cache lines");
