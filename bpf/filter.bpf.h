/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Whether the running thread's stacks may be copied. */
#pragma once

#include "bpf/emit.bpf.h"
#include "bpf/membership.bpf.h"

/* With a dozen v1 hierarchies the list takes microseconds, but it changes only when tasks move. */
static __always_inline __u64 situation_in(struct css_set *set)
{
	__u64 process = mix(bpf_get_current_pid_tgid() >> 32, (__u64)set);

	return mix(mix(process, bpf_get_current_cgroup_id()), cgroup_moves);
}

/* Gives the draft its membership. Returns an enum admission. */
__noinline int admit(void)
{
	struct sample_record *s = lookup(&drafts, 0);
	struct css_set *set = current_set();
	__u64 situation = situation_in(set);
	volatile struct shortcut *last = &shortcuts[situation >> (64 - SHORTCUT_BITS)];

	if (!s)
		return ADMISSION_NONE;
	s->membership = last->membership;
	/* A move is reported just after it is made, which is too late for a rule. */
	if (!has_cgroup_rules && cgroup_moves && last->check == (situation ^ s->membership) &&
	    recall(s->membership))
		return ADMISSION_GRANTED;

	struct survey *v = lookup(&surveys, 0);
	s->membership = v ? identify(set, v) : 0;
	/* Another CPU may have moved the thread meanwhile, and freed the list. */
	if (current_set() != set)
		s->membership = 0;
	if (!s->membership)
		return ADMISSION_NONE;
	last->membership = s->membership;
	last->check = situation ^ s->membership;

	int admission = recall(s->membership);
	return admission ? admission : introduce(s->membership, (__u64)set);
}

/* The time and the counts, without a single address. Returns false if the sample is lost. */
__noinline int emit_unjudged(void)
{
	struct sample_record *s = lookup(&drafts, 0);

	if (!s)
		return false;
	describe_thread();
	s->flags |= SAMPLE_UNJUDGED;
	s->window.opened_at = s->stack_start = 0;
	s->kernel_frames = s->user_frames = 0;
	for (int try = 0; try < OUTPUT_TRIES; try++)
		if (!bpf_ringbuf_output(&samples, s, SAMPLE_HEADER_BYTES, BPF_RB_NO_WAKEUP))
			return true;
	return false;
}
