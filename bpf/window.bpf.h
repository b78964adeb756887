/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Opening and closing a window. Only differences between the two leave the kernel. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/kernel_types.h"
#include "bpf/shared.h"

#define MAX_ERRNO 4095

const volatile __u32 n_counters = 0;
/* Some kernels refuse bpf_perf_event_read_value() here; the agent then pins the counters. */
const volatile bool plain_reads = false;

/* Counter i of a CPU is at cpu * n_counters + i. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} counters SEC(".maps");

struct reading {
	__u64 values[WINDOW_MAX_COUNTERS];
	__u64 stopped_ns; /* how long, in all, the counters have waited for their turn */
	bool failed;
};

struct opening {
	struct reading reading;
	__u64 time_ns; /* 0: no window is open */
	__u64 task;
	__u64 switches;
	__u64 address;
};

static __always_inline void read_counters(struct reading *r)
{
	__u64 first = (__u64)bpf_get_smp_processor_id() * n_counters;

	r->stopped_ns = 0;
	r->failed = false;
	for (__u32 i = 0; i < WINDOW_MAX_COUNTERS && i < n_counters; i++) {
		struct bpf_perf_event_value v = { 0 };

		if (plain_reads) {
			v.counter = bpf_perf_event_read(&counters, first + i);
			r->failed |= v.counter >= (__u64)-MAX_ERRNO;
		} else {
			r->failed |=
				bpf_perf_event_read_value(&counters, first + i, &v, sizeof(v)) != 0;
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

static __always_inline void window_open(void *ctx, struct opening *o)
{
	o->task = bpf_get_current_pid_tgid();
	o->switches = count_switches();
	/* A stack one frame deep is the address alone: it touches no user memory. */
	if (bpf_get_stack(ctx, &o->address, sizeof(o->address), BPF_F_USER_STACK) <= 0 ||
	    !o->address)
		bpf_get_stack(ctx, &o->address, sizeof(o->address), 0);
	read_counters(&o->reading);
	o->time_ns = bpf_ktime_get_ns();
}

static __always_inline enum window_status judge(const struct opening *o, const struct reading *r,
						__u64 length_ns, __u64 min_ns, __u64 max_ns)
{
	if (!o->time_ns)
		return WINDOW_UNOPENED;
	if (o->task != bpf_get_current_pid_tgid() || o->switches != count_switches())
		return WINDOW_SWITCHED;
	if (length_ns < min_ns)
		return WINDOW_TOO_SHORT;
	if (length_ns > max_ns)
		return WINDOW_TOO_LONG;
	if (o->reading.failed || r->failed || o->reading.stopped_ns != r->stopped_ns)
		return WINDOW_COUNTERS_STOPPED;
	return WINDOW_VALID;
}

static __always_inline void window_close(struct opening *o, __u64 now_ns, __u64 min_ns,
					 __u64 max_ns, struct window *w)
{
	struct reading r = { 0 };

	read_counters(&r);
	w->closed_ns = now_ns;
	w->opened_at = o->address;
	w->status = judge(o, &r, now_ns - o->time_ns, min_ns, max_ns);

	bool valid = w->status == WINDOW_VALID;
	w->length_ns = valid ? now_ns - o->time_ns : 0;
	for (__u32 i = 0; i < WINDOW_MAX_COUNTERS && i < n_counters; i++)
		w->counts[i] = valid ? r.values[i] - o->reading.values[i] : 0;
	o->time_ns = 0;
}
