/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* How much CPU time a close stands for, and whether the trigger is still in order. */
#pragma once

#include "bpf/window.bpf.h"

#define REARM_SLACK_NS 1000000
#define MOST_PERIODS_OWED 4
#define MISSES_WHEN_BROKEN 3
/* A window that took this much longer than its cycles should was interrupted by a hypervisor. */
#define MOST_SLOWDOWN 4
#define MOST_HANDLER_NS 50000
#define USUAL_OVER 16 /* windows */

const volatile __u64 tick_ns = 0;

/* Re-arming cuts a timer's period short; the next close takes that. */
static __always_inline __u64 take_time(struct cpu_state *cpu, __u64 now_ns)
{
	__u64 period_ns = cpu->period, since_ns = now_ns - cpu->last_close;
	__u64 most_ns = cpu->seen_period + 2 * period_ns + REARM_SLACK_NS;
	__u32 arms = cpu->arms;
	bool rearmed = arms != cpu->seen_arms && cpu->last_close;

	cpu->seen_arms = arms;
	cpu->seen_period = period_ns;
	cpu->last_close = now_ns;
	if (!rearmed)
		return period_ns;
	return since_ns < most_ns ? since_ns : most_ns;
}

static __always_inline __u64 cycles_since_close(struct cpu_state *cpu, const struct closing *c)
{
	__u64 now = c->reading.values[0], since = now - cpu->last_close;

	/* A failed read gives zero, or an error's number. */
	if ((__s64)now <= 0 || (__s64)since < 0)
		return 0;
	cpu->last_close = now;
	return since;
}

/* A throttled trigger misses the time until the next tick: half of one, if idling hides how much.
 */
static __always_inline __u64 take_stall(struct cpu_state *cpu, const struct closing *c,
					__u64 counted_ns)
{
	__u64 elapsed_ns = c->time_ns - cpu->stretch_start_ns;
	bool stalled = cpu->stalled && elapsed_ns > counted_ns;

	cpu->stalled = 0;
	if (!stalled)
		return 0;
	return elapsed_ns - counted_ns <= 2 * tick_ns ? elapsed_ns - counted_ns : tick_ns / 2;
}

/* In nanoseconds. 0 for a close so soon after a change that it would sample the agent at work. */
static __always_inline __u64 take_cycles(struct cpu_state *cpu, const struct closing *c)
{
	__u64 since = cycles_since_close(cpu, c), cycles = cpu->owed + since;
	__u64 most = MOST_PERIODS_OWED * cpu->period;

	cpu->owed = since < cpu->period / 2 ? cycles : 0;
	if (since < cpu->period / 2)
		return 0;

	__u64 ns = (cycles < most ? cycles : most) * cpu->ps_per_cycle / PS_PER_NS;
	return ns + take_stall(cpu, c, ns);
}

/* Of a valid window. */
static __always_inline void note_window(struct cpu_state *cpu, const struct opening *o,
					const struct closing *c)
{
	__u64 ns = c->time_ns - o->time_ns;

	cpu->usual_length += c->length / USUAL_OVER - cpu->usual_length / USUAL_OVER;
	if (!by_cycles ||
	    ns > MOST_SLOWDOWN * c->length * cpu->ps_per_cycle / PS_PER_NS + MOST_HANDLER_NS)
		return;
	cpu->speed.windows++;
	cpu->speed.window_ns += ns;
	cpu->speed.window_cycles += c->length;
}

static __always_inline void stretch_start(struct cpu_state *cpu)
{
	cpu->stretch_task = bpf_get_current_pid_tgid();
	cpu->stretch_switches = count_switches();
	cpu->stretch_start_ns = bpf_ktime_get_ns();
}

/* It spans only the long period, since most PMUs stand still during the handlers. */
static __always_inline void stretch_end(struct cpu_state *cpu, __u64 now_ns,
					const struct opening *o)
{
	if (o->task && o->task == cpu->stretch_task && o->switches == cpu->stretch_switches &&
	    o->arms == cpu->seen_arms && !o->reading.failed) {
		cpu->speed.steady_ns += now_ns - cpu->stretch_start_ns;
		cpu->speed.steady_cycles += o->reading.values[0] - cpu->last_close;
	}
	cpu->stretch_task = 0;
}

/* The kernel then stops the event until its next tick, as soon as this program returns. */
static __always_inline bool is_throttled(void *ctx)
{
	return BPF_CORE_READ((struct bpf_perf_event_data_kern *)ctx, event, hw.interrupts) == ~0ULL;
}

/* One late interrupt spoils one window. Several in a row mean that the pair has come apart. */
static __always_inline bool keeps_missing(struct cpu_state *cpu, const struct closing *c)
{
	__u64 margin = cpu->window / 4;
	bool missed = c->length < cpu->window - margin || c->length > cpu->window + margin;

	cpu->misses = missed ? cpu->misses + 1 : 0;
	return cpu->misses >= MISSES_WHEN_BROKEN;
}
