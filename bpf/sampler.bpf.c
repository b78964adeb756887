// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * On each CPU, a trigger runs sample_open and sample_close in turn: two events with one period, a
 * window apart, or one event that the module alternates. The programs return 0, so that the kernel
 * writes no sample of its own. Counters that sample run sample_event.
 *
 * This is built twice, since only a kernel that has the module can load a call to it.
 */
#include "bpf/event.bpf.h"
#include "bpf/filter.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile __u32 agent_pid = 0;

/* Calibration measures the windows of one thread of the agent. */
struct window calibration_windows[CALIBRATION_MAX_WINDOWS];
volatile __u32 calibration_count;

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

/* Not on the stack, whose 512 bytes are shared with all the calls that take a sample. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct closing);
} closings SEC(".maps");

static __always_inline bool is_idle(void)
{
	return bpf_get_current_pid_tgid() == 0;
}

/* Once for each arming. */
static __always_inline void ask_for_repair(struct cpu_state *cpu)
{
	if (cpu->mode != MODE_SAMPLING || cpu->broken == cpu->arms)
		return;
	cpu->broken = cpu->arms;
	wake_agent();
}

static __always_inline bool note_throttle(void *ctx, struct cpu_state *cpu)
{
	if (!is_throttled(ctx))
		return false;
	cpu->usage.throttles++;
	cpu->stalled = 1;
	cpu->stretch_task = 0;
	return true;
}

static __always_inline void on_open(void *ctx, struct cpu_state *cpu)
{
	struct opening *o = lookup(&openings, OPENING_SAMPLE);
	__u64 now_ns = bpf_ktime_get_ns();

	if (!o || cpu->mode < MODE_SAMPLING)
		return;
	o->throttled = note_throttle(ctx, cpu);
	if (!by_cycles && is_idle()) {
		/* Whoever closes it has switched in. */
		*o = (struct opening){ .time_ns = 1, .arms = cpu->arms, .throttled = o->throttled };
		cpu->opened_ns = bpf_ktime_get_ns();
		return;
	}
	window_open(ctx, cpu, o);
	cpu->opened_ns = o->time_ns;
	cpu->usage.capture_ns += cpu->mode == MODE_SAMPLING ? o->time_ns - now_ns : 0;
	if (by_cycles)
		stretch_end(cpu, now_ns, o);
}

static __always_inline void keep_for_calibration(const struct opening *o, const struct closing *c)
{
	__u32 i = calibration_count;

	if (i >= CALIBRATION_MAX_WINDOWS)
		return;
	window_describe(o, c, judge(o, c, 0, (__u32)-1), &calibration_windows[i]);
	calibration_count = i + 1;
}

/* Whatever else runs meanwhile, or ran since the last sample, goes into the next sample. */
static __always_inline void close_borrowed(struct cpu_state *cpu, const struct opening *o,
					   const struct closing *c)
{
	__u64 since = cycles_since_close(cpu, c), own = 0;

	if (visible_pid((struct task_struct *)bpf_get_current_task()) == agent_pid) {
		keep_for_calibration(o, c);
		own = since < cpu->period ? since : cpu->period;
	}
	if (!is_idle())
		cpu->owed += since - own;
}

/* Returns false if the sample is lost. Where there are rules, only a clear yes copies a stack. */
static __always_inline bool emit_if_admitted(void *ctx, struct sample_record *s)
{
	int admission = admit();

	if (!has_cgroup_rules || admission == ADMISSION_GRANTED)
		return emit(ctx, s);
	return admission == ADMISSION_REFUSED || emit_unjudged();
}

static __always_inline void take_sample(void *ctx, struct cpu_state *cpu, const struct opening *o,
					const struct closing *c)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	__u64 period_ns = by_cycles ? take_cycles(cpu, c) : take_time(cpu, c->time_ns);
	struct sample_record *s = lookup(&drafts, 0);

	cpu->usage.closes++;
	if (!s || !period_ns || is_idle() || cpu->displaced)
		return;

	enum window_status status = judge(o, c, cpu->min_length, cpu->max_length);
	cpu->busy_ns += period_ns;
	if (status == WINDOW_VALID)
		note_window(cpu, o, c);
	s->pid = visible_pid(task);
	if (!is_followed(s->pid))
		return;

	window_describe(o, c, status, &s->window);
	s->period_us = (period_ns + 500) / 1000;
	s->group = cpu->group;
	s->ps_per_cycle = cpu->ps_per_cycle;
	s->weight = 0;
	s->watched = is_watching();
	note_hazard();
	if (!emit_if_admitted(ctx, s))
		cpu->usage.lost++;
	cpu->usage.capture_ns += bpf_ktime_get_ns() - c->time_ns;
}

static __always_inline void on_close(void *ctx, struct cpu_state *cpu, __u64 now_ns, bool is_pair)
{
	struct opening *o = lookup(&openings, OPENING_SAMPLE);
	struct closing *c = lookup(&closings, 0);

	cpu->opened_ns = 0;
	if (!o || !c || cpu->mode < MODE_SAMPLING)
		return;
	*c = (struct closing){ .time_ns = now_ns };
	if (by_cycles || !is_idle())
		window_close(cpu, o, c);
	if (cpu->mode == MODE_CALIBRATING)
		close_borrowed(cpu, o, c);
	else
		take_sample(ctx, cpu, o, c);
	cpu->open_due = (by_cycles ? c->reading.values[0] : now_ns) - cpu->entry +
			(is_pair ? cpu->period - cpu->window : cpu->rest);
	cpu->displaced = 0;
	if (by_cycles) {
		cpu->seen_arms = cpu->arms;
		stretch_start(cpu);
	}

	/* Not at the opening, or under lasting throttling each repair could overtake its close. */
	bool throttled = note_throttle(ctx, cpu) || o->throttled;
	if (is_pair && (throttled || (by_cycles && keeps_missing(cpu, c))))
		ask_for_repair(cpu);
	o->time_ns = 0;
	o->throttled = false;
}

SEC("perf_event")
int sample_open(void *ctx)
{
	struct cpu_state *cpu = this_cpu();

	if (cpu)
		on_open(ctx, cpu);
	return 0;
}

SEC("perf_event")
int sample_close(void *ctx)
{
	__u64 now_ns = bpf_ktime_get_ns();
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return 0;
	on_close(ctx, cpu, now_ns, true);
	/* Arming a pair stops it at an overflow, which Linux 6.10 and later do only after a 1. */
	return by_cycles && cpu->mode == MODE_ARMING;
}

#ifdef WITH_MODULE
extern int bpf_saccade_alternate(struct bpf_perf_event_data *ctx, __u64 window, __u64 rest) __ksym;
#else
#define bpf_saccade_alternate(ctx, window, rest) ((void)(rest), -1)
#endif

SEC("perf_event")
int sample_alternate(void *ctx)
{
	__u64 now_ns = bpf_ktime_get_ns();
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return 0;

	/* Each long period is drawn anew, up to a quarter either way. */
	__u64 window = cpu->window, rest = cpu->period - window;
	__u64 spread = rest / 4;
	rest += (2 * spread * (bpf_get_prandom_u32() >> 16) >> 16) - spread;

	int opens = bpf_saccade_alternate(ctx, window, rest);

	if (opens == 1) {
		cpu->rest = rest;
		on_open(ctx, cpu);
	} else if (opens == 0) {
		on_close(ctx, cpu, now_ns, false);
	}
	return 0;
}

static __always_inline void take_event(void *ctx, struct cpu_state *cpu, __u32 counter)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct sample_record *s = lookup(&drafts, 0);
	struct tap *tap = &cpu->taps[counter];
	__u64 now_ns = bpf_ktime_get_ns();

	tap_note(tap, now_ns / 1000);
	if (tap->load > tap->storm)
		report_trouble(tap, TAP_STORM);
	if (!s || is_idle() || (follow_some && !is_followed(visible_pid(task))))
		return;

	__u64 weight = weigh_overflow(cpu, tap);
	if (!weight || !is_watching())
		return;
	s->window.closed_ns = now_ns;
	s->window.opened_at = precise_address(ctx);
	s->window.status = WINDOW_UNOPENED;
	s->pid = visible_pid(task);
	s->group = cpu->group;
	s->counter = counter;
	s->weight = weight;
	if (!emit_if_admitted(ctx, s))
		cpu->usage.events_lost++;

	__u64 spent_ns = bpf_ktime_get_ns() - now_ns;
	cpu->usage.capture_ns += spent_ns;
	/* Most PMUs stand still during their own interrupts. */
	if (!by_cycles || !tap->interrupt_period)
		note_displacement(spent_ns);
}

SEC("perf_event")
int sample_event(void *ctx)
{
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return 0;
	if (spares_window(ctx, cpu)) {
		cpu->usage.calls++;
		return 0;
	}

	__u64 id = BPF_CORE_READ((struct bpf_perf_event_data_kern *)ctx, event, id);
	__u64 counter = find_tap(id);
	if (counter >= WINDOW_MAX_COUNTERS || !cpu->taps[counter].period)
		return 0;

	bool interrupts = cpu->taps[counter].interrupt_period;
	if (interrupts)
		note_interrupt(ctx, cpu, &cpu->taps[counter]);
	else
		cpu->usage.calls++;
	take_event(ctx, cpu, counter);
	/* Linux 6.10 and later count an overflow toward the fuse only after a 1. */
	return interrupts;
}

/* Timers cost no counter, so their calibration has a pair of its own, on the agent's thread. */
SEC("perf_event")
int calibration_open(void *ctx)
{
	struct opening *o = lookup(&openings, OPENING_CALIBRATION);
	struct cpu_state *cpu = this_cpu();

	if (!o || !cpu)
		return 0;
	note_throttle(ctx, cpu);
	window_open(ctx, cpu, o);
	return 0;
}

SEC("perf_event")
int calibration_close(void *ctx)
{
	struct closing c = { .time_ns = bpf_ktime_get_ns() };
	struct opening *o = lookup(&openings, OPENING_CALIBRATION);
	struct cpu_state *cpu = this_cpu();

	if (!o || !cpu)
		return 0;
	window_close(cpu, o, &c);
	keep_for_calibration(o, &c);
	o->time_ns = 0;
	return 0;
}
