/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What decides whether a counter's overflow becomes an event sample, and for how many events. */
#pragma once

#include "bpf/emit.bpf.h"
#include "bpf/period.bpf.h"

#define RING_STEPS 16
#define LATE_OVER_PERIOD 8

/* The counter's place in the group, or WINDOW_MAX_COUNTERS if it is not the group's turn. */
__noinline int find_tap(__u64 id)
{
	const struct cpu_state *cpu = this_cpu();
	int i = 0;

	while (cpu && i < WINDOW_MAX_COUNTERS && cpu->taps[i].id != id)
		i++;
	return i;
}

/* Once it has waited for the PMU, only a second look tells whether the group still does. */
static __always_inline bool group_has_pmu(struct cpu_state *cpu)
{
	__u64 key = (__u64)bpf_get_smp_processor_id() * WINDOW_MAX_COUNTERS + cpu->witness;
	struct bpf_perf_event_value v = { 0 };

	if (cpu->witness >= WINDOW_MAX_COUNTERS)
		return true;
	if (plain_reads)
		return (__s64)bpf_perf_event_read(&counters, key) >= 0;
	for (int look = 0; look < 2; look++) {
		if (bpf_perf_event_read_value(&counters, key, &v, sizeof(v)))
			return false;
		if (v.enabled - v.running == cpu->waited_ns)
			return true;
		cpu->waited_ns = v.enabled - v.running;
	}
	return false;
}

/*
 * Whether all the group's taps run. Rates divide the event samples of such time by its time
 * samples, so both kinds must ask. Half of the ring is for time samples alone.
 */
__noinline int is_watching(void)
{
	struct cpu_state *cpu = this_cpu();

	return cpu && !(tap_trouble() & (TAP_UNARMED | TAP_STOPPED)) && !(cpu->retunes & 1) &&
	       bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) < ring_bytes / 2 &&
	       group_has_pmu(cpu);
}

/* The more events a window has, the likelier an overflow spoils it. Gives the draft its odds. */
__noinline int note_hazard(void)
{
	const struct cpu_state *cpu = this_cpu();
	struct sample_record *s = lookup(&drafts, 0);

	if (!cpu || !s)
		return 0;
	s->hazard = 0;
	/* BPF divides by zero to zero. */
	for (__u32 i = 0; i < WINDOW_MAX_COUNTERS && i < cpu->n_counters; i++)
		s->hazard += s->window.counts[i] * HAZARD_CERTAIN / cpu->taps[i].interrupt_period;
	return 0;
}

static __always_inline void report_trouble(struct tap *t, __u64 trouble)
{
	if (!(t->trouble & trouble))
		wake_agent();
	t->trouble |= trouble;
}

static __always_inline void note_interrupt(void *ctx, struct cpu_state *cpu, struct tap *t)
{
	struct perf_event *event = BPF_CORE_READ((struct bpf_perf_event_data_kern *)ctx, event);
	__u64 count = BPF_CORE_READ(event, count.a.a.counter), since = count - t->count;

	cpu->usage.interrupts++;
	/* In a storm, periods are too short to judge by. */
	t->late += t->load <= t->knee && since > t->period + t->period / LATE_OVER_PERIOD;
	t->count = count;
	/* Kernels differ in which overflows they count, so a tally of our own would drift. */
	t->fuse = BPF_CORE_READ(event, event_limit.counter);
	if (is_throttled(ctx)) {
		cpu->usage.throttles++;
		report_trouble(t, TAP_STOPPED);
	}
	if (t->fuse <= TAP_FUSE_MARGIN)
		report_trouble(t, TAP_STOPPED);
}

/*
 * Work on one of the kernel's own events would count in an open window, and rejecting that window
 * would reject just those that have events. So the events between windows stand for those inside.
 * It tells them by their odd period, since finding the tap would itself be too much work.
 */
static __always_inline bool spares_window(const struct bpf_perf_event_data *ctx,
					  const struct cpu_state *cpu)
{
	return cpu->opened_ns && (ctx->sample_period & 1) &&
	       bpf_ktime_get_ns() - cpu->opened_ns < cpu->longest_window_ns;
}

/* From a quarter full, each further sixteenth of the ring halves the chance once more. */
static __always_inline __u64 spare_ring(__u64 weight)
{
	__u64 steps = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) * RING_STEPS / ring_bytes;
	__u64 halvings = steps > RING_STEPS / 4 ? steps - RING_STEPS / 4 : 0;

	return bpf_get_prandom_u32() & ((1 << halvings) - 1) ? 0 : weight << halvings;
}

/* Returns the weight of the sample to take, or 0. */
static __always_inline __u64 weigh_overflow(struct cpu_state *cpu, struct tap *t)
{
	__u64 weight = tap_pick(t);

	if (!t->interrupt_period)
		weight += weight * cpu->window_odds >> ODDS_BITS;
	return weight ? spare_ring(weight) : 0;
}

/*
 * A time sample whose window was due during an event sample stands for our own time, and is not
 * taken. Or code with many events would seem slower, and its windows would start just after one.
 */
__noinline int note_displacement(__u64 spent_ns)
{
	__u64 key = (__u64)bpf_get_smp_processor_id() * WINDOW_MAX_COUNTERS;
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return 0;

	__u64 now = by_cycles ? bpf_perf_event_read(&counters, key) : bpf_ktime_get_ns();
	__u64 spent = by_cycles ? spent_ns * PS_PER_NS / cpu->ps_per_cycle : spent_ns;

	if (now - cpu->open_due < spent)
		cpu->displaced = 1;
	return 0;
}

/* Where the CPU says that the event happened, if it was asked to be precise; or else 0. */
static __always_inline __u64 precise_address(void *ctx)
{
	struct perf_event *event = BPF_CORE_READ((struct bpf_perf_event_data_kern *)ctx, event);

	return BPF_CORE_READ_BITFIELD_PROBED(event, attr.precise_ip)
		       ? interrupted_register(ctx, pc_index)
		       : 0;
}
