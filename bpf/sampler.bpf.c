// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Two events with one period, a window apart, run sample_open and sample_close on each CPU.
 * The programs return 0, so that the kernel writes no sample of its own.
 */
#include "bpf/follow.bpf.h"
#include "bpf/window.bpf.h"

#define STACK_BYTES (SAMPLE_MAX_FRAMES * sizeof(__u64))
#define REARM_SLACK_NS 1000000

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile __u64 wakeup_bytes = 0;

/* The lengths between which a window is plausible. They move with the probe effect. */
volatile __u64 min_length_ns, max_length_ns;

/* Calibration runs a pair of its own, on one thread of the agent. */
struct window calibration_windows[CALIBRATION_MAX_WINDOWS];
volatile __u32 calibration_count;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpu_states SEC(".maps");

enum {
	OPENING_SAMPLE,
	OPENING_CALIBRATION,
	OPENINGS
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, OPENINGS);
	__type(key, __u32);
	__type(value, struct opening);
} openings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct sample_record) + 2 * STACK_BYTES);
} drafts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} samples SEC(".maps");

static __always_inline void *lookup(void *map, __u32 key)
{
	return bpf_map_lookup_elem(map, &key);
}

static __always_inline bool is_idle(void)
{
	return bpf_get_current_pid_tgid() == 0;
}

/* The time that this close stands for. Re-arming cuts a period short; the next close takes that. */
static __always_inline __u64 take_period(struct cpu_state *cpu, __u64 now_ns)
{
	__u64 period_ns = cpu->period_ns, arms = cpu->arms;
	__u64 since_ns = now_ns - cpu->last_close_ns;
	__u64 most_ns = cpu->seen_period_ns + 2 * period_ns + REARM_SLACK_NS;
	bool rearmed = arms != cpu->seen_arms && cpu->last_close_ns;

	cpu->seen_arms = arms;
	cpu->seen_period_ns = period_ns;
	cpu->last_close_ns = now_ns;
	cpu->closes++;
	if (!rearmed)
		return period_ns;
	return since_ns < most_ns ? since_ns : most_ns;
}

static __always_inline __u64 take_stack(void *ctx, void *frames, __u64 flags)
{
	__u64 bytes = bpf_get_stack(ctx, frames, STACK_BYTES, flags);

	return bytes <= STACK_BYTES ? bytes : 0;
}

static __always_inline long emit(void *ctx, struct sample_record *s)
{
	__u64 kernel_bytes = take_stack(ctx, s->frames, 0);
	__u64 user_bytes = take_stack(ctx, (char *)s->frames + kernel_bytes, BPF_F_USER_STACK);
	/* The agent drains on a timer; waking it for each sample would cost more than the sample.
	 */
	bool filling = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) > wakeup_bytes;

	s->kernel_frames = kernel_bytes / sizeof(__u64);
	s->user_frames = user_bytes / sizeof(__u64);
	s->tid = (__u32)bpf_get_current_pid_tgid();
	s->cgroup_id = bpf_get_current_cgroup_id();
	bpf_get_current_comm(s->thread_name, sizeof(s->thread_name));
	return bpf_ringbuf_output(&samples, s, sizeof(*s) + kernel_bytes + user_bytes,
				  filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

SEC("perf_event")
int sample_open(void *ctx)
{
	struct opening *o = lookup(&openings, OPENING_SAMPLE);

	if (!o)
		return 0;
	if (is_idle())
		*o = (struct opening){ .time_ns = 1 }; /* whoever closes it has switched in */
	else
		window_open(ctx, o);
	return 0;
}

SEC("perf_event")
int sample_close(void *ctx)
{
	__u64 now_ns = bpf_ktime_get_ns();
	struct opening *o = lookup(&openings, OPENING_SAMPLE);
	struct sample_record *s = lookup(&drafts, 0);
	struct cpu_state *cpu = lookup(&cpu_states, bpf_get_smp_processor_id());
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();

	/* Until the agent has set the pair apart, there is no period. */
	if (!o || !s || !cpu || !cpu->period_ns)
		return 0;
	if (is_idle()) {
		o->time_ns = 0;
		take_period(cpu, now_ns);
		return 0;
	}
	window_close(o, now_ns, min_length_ns, max_length_ns, &s->window);
	s->period_us = (take_period(cpu, now_ns) + 500) / 1000;
	s->pid = visible_pid(task);
	if (!is_followed(s->pid))
		return 0;

	__u64 start_ns = bpf_ktime_get_ns();
	s->is_kernel_thread = (BPF_CORE_READ(task, flags) & PF_KTHREAD) != 0;
	if (emit(ctx, s) < 0)
		cpu->lost++;
	cpu->capture_ns += bpf_ktime_get_ns() - start_ns;
	return 0;
}

SEC("perf_event")
int calibration_open(void *ctx)
{
	struct opening *o = lookup(&openings, OPENING_CALIBRATION);

	if (o)
		window_open(ctx, o);
	return 0;
}

SEC("perf_event")
int calibration_close(void *ctx)
{
	__u64 now_ns = bpf_ktime_get_ns();
	struct opening *o = lookup(&openings, OPENING_CALIBRATION);
	__u32 i = calibration_count;

	if (!o || i >= CALIBRATION_MAX_WINDOWS)
		return 0;
	window_close(o, now_ns, 0, (__u32)-1, &calibration_windows[i]);
	calibration_count = i + 1;
	return 0;
}
