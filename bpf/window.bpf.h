/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Opening and closing a window. Only differences between the two leave the kernel. */
#pragma once

#include "bpf/registers.bpf.h"
#include "bpf/shared.h"

/* Cycles end the periods, not a timer. The trigger is then each CPU's first counter. */
const volatile bool by_cycles = false;
/* Some kernels refuse bpf_perf_event_read_value() here; the agent then pins the counters. */
const volatile bool plain_reads = false;

/* Counter i of a CPU is at cpu * WINDOW_MAX_COUNTERS + i. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} counters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpu_states SEC(".maps");

static __always_inline struct cpu_state *this_cpu(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&cpu_states, &cpu);
}

/* Of all its taps together. A global function is verified once, however many paths lead to it. */
__noinline int tap_trouble(void)
{
	const struct cpu_state *cpu = this_cpu();
	__u64 trouble = 0;

	for (__u32 i = 0; cpu && i < WINDOW_MAX_COUNTERS && i < cpu->n_counters; i++)
		trouble |= cpu->taps[i].trouble;
	return (int)trouble;
}

struct reading {
	__u64 values[WINDOW_MAX_COUNTERS];
	__u64 stopped_ns; /* how long, in all, the counters have waited for their turn */
	__u64 failed; /* any bits; a branch for each counter would multiply the verifier's work */
};

struct opening {
	struct reading reading;
	__u64 time_ns; /* 0: no window is open */
	__u64 task;
	__u64 switches;
	__u64 address;
	__u64 disturbances;
	__u32 arms;
	bool throttled;
};

static __always_inline __u64 count_own_faults(void)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();

	return BPF_CORE_READ(task, min_flt) + BPF_CORE_READ(task, maj_flt);
}

static __always_inline void read_counters(struct reading *r, const struct cpu_state *cpu)
{
	__u64 first = (__u64)bpf_get_smp_processor_id() * WINDOW_MAX_COUNTERS;
	__u32 n_counters = cpu->n_counters;

	r->stopped_ns = 0;
	r->failed = 0;
	for (__u32 i = 0; i < WINDOW_MAX_COUNTERS && i < n_counters; i++) {
		struct bpf_perf_event_value v = { 0 };

		/* In every group they come first, after any trigger. */
		if (i == by_cycles && cpu->own_faults) {
			v.counter = count_own_faults();
		} else if (plain_reads) {
			v.counter = bpf_perf_event_read(&counters, first + i);
			r->failed |= v.counter >> 63; /* an error is negative */
		} else {
			r->failed |= bpf_perf_event_read_value(&counters, first + i, &v, sizeof(v));
		}
		r->values[i] = v.counter;
		r->stopped_ns += v.enabled - v.running;
	}
}

static __always_inline __u64 count_switches(void)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();

	return BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
}

/* Differs at a window's two ends if event sampling took the CPU, or had a counter stopped. */
static __always_inline __u64 count_disturbances(const struct cpu_state *cpu)
{
	return cpu->usage.interrupts + cpu->retunes;
}

static __always_inline void window_open(void *ctx, const struct cpu_state *cpu, struct opening *o)
{
	o->disturbances = count_disturbances(cpu) - (cpu->retunes & 1);
	o->arms = cpu->arms;
	o->task = bpf_get_current_pid_tgid();
	o->switches = count_switches();
	o->address = interrupted_user_address(ctx);
	/* A stack one frame deep is the address alone: it touches no user memory. */
	if (!o->address)
		bpf_get_stack(ctx, &o->address, sizeof(o->address), BPF_F_USER_STACK);
	if (!o->address)
		bpf_get_stack(ctx, &o->address, sizeof(o->address), 0);
	read_counters(&o->reading, cpu);
	o->time_ns = bpf_ktime_get_ns();
}

struct closing {
	struct reading reading;
	__u64 time_ns;
	__u64 length; /* in the trigger's unit; 0 if it was never opened */
	__u64 disturbances, stopped;
};

static __always_inline void window_close(const struct cpu_state *cpu, const struct opening *o,
					 struct closing *c)
{
	read_counters(&c->reading, cpu);
	c->disturbances = count_disturbances(cpu);
	c->stopped = tap_trouble() & TAP_STOPPED;
	if (o->time_ns && o->arms == cpu->arms)
		c->length = by_cycles ? c->reading.values[0] - o->reading.values[0]
				      : c->time_ns - o->time_ns;
}

static __always_inline enum window_status judge(const struct opening *o, const struct closing *c,
						__u64 min_length, __u64 max_length)
{
	if (!c->length)
		return WINDOW_UNOPENED;
	if (o->task != bpf_get_current_pid_tgid() || o->switches != count_switches())
		return WINDOW_SWITCHED;
	if (o->disturbances != c->disturbances)
		return WINDOW_INTERRUPTED;
	if (c->length < min_length)
		return WINDOW_TOO_SHORT;
	if (c->length > max_length)
		return WINDOW_TOO_LONG;
	/* A throttled trigger stands still while the other counters run. */
	if ((by_cycles && o->throttled) || (o->reading.failed | c->reading.failed | c->stopped) ||
	    o->reading.stopped_ns != c->reading.stopped_ns)
		return WINDOW_COUNTERS_STOPPED;
	return WINDOW_VALID;
}

static __always_inline void window_describe(const struct opening *o, const struct closing *c,
					    enum window_status status, struct window *w)
{
	bool valid = status == WINDOW_VALID;

	w->closed_ns = c->time_ns;
	w->opened_at = o->address;
	w->status = status;
	w->length_ns = valid ? c->time_ns - o->time_ns : 0;
	for (__u32 i = 0; i < WINDOW_MAX_COUNTERS; i++)
		w->counts[i] = valid ? c->reading.values[i] - o->reading.values[i] : 0;
}
