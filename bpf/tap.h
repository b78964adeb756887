/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A tap is one counter's sampling on one CPU. The kernel reports every period-th event, and this
 * picks among those overflows. It is plain C, so that simulations run the very code.
 */
#pragma once

#include <linux/types.h>

#define TAP_WEIGHT_BITS 8 /* weights count events in fixed point */
#define TAP_LEVEL_BITS 16 /* and levels, overflows */
#define TAP_CERTAIN (1ULL << 32)
#define TAP_LONGEST_STEP_US (1ULL << 26)
/* A counter is taken for stopped this early, since some overflows pass unseen by the programs. */
#define TAP_FUSE_MARGIN 16

/* Why a tap needs the agent. Under the last two, its group gives no event samples. */
enum tap_trouble {
	TAP_STORM = 1,
	TAP_UNARMED = 2,
	TAP_STOPPED = 4, /* and its counter does not count */
};

struct tap {
	/* The agent writes these. */
	__u64 id;               /* the kernel's, of its perf event; 0 for a counter without a tap */
	__u64 period;           /* in events; even if overflows are interrupts, or else odd */
	__u64 interrupt_period; /* the same if overflows are interrupts, or else 0 */
	__u64 memory_us;        /* how long an overflow stays in the levels */
	__u64 knee;             /* the level above which only some overflows are picked */
	__u64 storm;            /* the load at which the period should not wait for its turn */

	/* The programs write the rest, and the agent while the event is disabled. */
	__u64 trouble;     /* enum tap_trouble */
	__u64 load, level; /* recent overflows: all, and those of code that is profiled */
	__u64 last_us;
	__u64 random;
	__u64 gap, rest; /* in chance: to the next pick, and from that to the end of its stratum */
	/* Since the period was set. */
	__u64 overflows;
	__u64 late; /* those of them that came far from their due count */
	/* At its last interrupt. */
	__u64 count;
	__u64 fuse; /* how many more the kernel allows before it stops the counter */
};
_Static_assert(sizeof(struct tap) == 136, "shared with BPF");

/* What is left of one of its levels by now. */
static inline __u64 tap_fade(const struct tap *t, __u64 level, __u64 now_us)
{
	__u64 us = now_us - t->last_us;

	if (us > TAP_LONGEST_STEP_US)
		us = TAP_LONGEST_STEP_US;
	return level - level * us / (t->memory_us + us);
}

/* How many overflows a pick stands for at this level, in a weight's fixed point. */
static inline __u64 tap_stride(const struct tap *t, __u64 level)
{
	return level > t->knee ? (level << TAP_WEIGHT_BITS) / t->knee : 1 << TAP_WEIGHT_BITS;
}

static inline __u64 tap_draw(struct tap *t)
{
	t->random = t->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return t->random >> 32;
}

/* For every overflow. */
static inline void tap_note(struct tap *t, __u64 now_us)
{
	t->load = tap_fade(t, t->load, now_us) + (1 << TAP_LEVEL_BITS);
	t->level = tap_fade(t, t->level, now_us);
	t->last_us = now_us;
	t->overflows++;
}

/*
 * Then, if its code is profiled: returns the events that it stands for if it is picked, or else 0.
 *
 * The chances of all overflows are laid end to end, and one point is drawn in each unit of that
 * line. A chance depends on when overflows came, but never on which were picked. So every overflow
 * is picked with just its chance, whatever the workload does, and no rhythm can hide from it.
 */
static inline __u64 tap_pick(struct tap *t)
{
	/* Setting a period restarts the count, and a later one is on average half over at its end.
	 */
	__u64 events = t->period + (t->overflows > 1 ? 0 : (t->period - 1) / 2);

	t->level += 1 << TAP_LEVEL_BITS;

	__u64 stride = tap_stride(t, t->level), picks = 0;
	if (stride == 1 << TAP_WEIGHT_BITS)
		return events * stride;

	__u64 chance = (TAP_CERTAIN << TAP_WEIGHT_BITS) / stride;
	/* It can reach from the end of one stratum into the next. */
	for (int i = 0; i < 2 && chance > t->gap; i++) {
		__u64 point = tap_draw(t);

		chance -= t->gap;
		t->gap = t->rest + point;
		t->rest = TAP_CERTAIN - point;
		picks++;
	}
	t->gap -= chance;
	return picks * events * stride;
}
