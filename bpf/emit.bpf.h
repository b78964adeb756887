/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Adds the running thread and its stacks to a sample, and puts that in the ring. */
#pragma once

#include "bpf/ring.bpf.h"
#include "bpf/stack.bpf.h"

#define FRAME_BYTES (SAMPLE_MAX_FRAMES * sizeof(__u64))
#define PROGRAM_SLOTS 251

const volatile __u64 ring_bytes = 1;

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct sample_record));
} drafts SEC(".maps");

struct announcement {
	__u64 program, time_ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PROGRAM_SLOTS);
	__type(key, __u32);
	__type(value, struct announcement);
} announced SEC(".maps");

/* With a record too short to be a sample. */
static __always_inline void wake_agent(void)
{
	__u64 nothing = 0;

	bpf_ringbuf_output(&samples, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}

__noinline int describe_thread(void)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct sample_record *s = lookup(&drafts, 0);

	if (!s)
		return 0;
	s->started_ns = BPF_CORE_READ(task, group_leader, start_boottime);
	s->start_stack = BPF_CORE_READ(task, mm, start_stack);
	s->visible_tid = visible_tid(task);
	s->own_pid = own_pid(task);
	s->tid = (__u32)bpf_get_current_pid_tgid();
	s->uid = (__u32)bpf_get_current_uid_gid();
	s->mount_namespace = BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum);
	bpf_get_current_comm(s->thread_name, sizeof(s->thread_name));
	s->flags = (BPF_CORE_READ(task, flags) & PF_KTHREAD ? SAMPLE_KERNEL_THREAD : 0) |
		   (BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) ? SAMPLE_IN_EXEC : 0);
	s->stack_bytes = 0;
	return 0;
}

/* A namespace's address and inode pass to the next one at once; this number never does. */
static __always_inline __u64 serial_of(struct mnt_namespace *mounts)
{
	if (bpf_core_field_exists(mounts->seq))
		return BPF_CORE_READ(mounts, seq);
	return bpf_core_field_exists(mounts->ns.ns_id) ? BPF_CORE_READ(mounts, ns.ns_id) : 0;
}

/*
 * A young process may be gone in a moment, and its files with it, if it has a container or a
 * binary of its own. So the agent hears at once of each program that it has not seen lately.
 */
static __always_inline bool is_news(struct task_struct *task, const struct sample_record *s)
{
	__u64 now_ns = s->window.closed_ns;

	/* During exec, the agent could not tell yet which files it will need. */
	if ((s->flags & SAMPLE_IN_EXEC) ||
	    now_ns - BPF_CORE_READ(task, group_leader, start_time) > YOUNG_PROCESS_NS)
		return false;

	struct inode *file = BPF_CORE_READ(task, mm, exe_file, f_inode);
	__u64 program = (serial_of(BPF_CORE_READ(task, nsproxy, mnt_ns)) << 20) +
			BPF_CORE_READ(file, i_ino) +
			((BPF_CORE_READ(file, i_size) + BPF_CORE_READ(file, i_generation)) << 32);
	struct announcement *last = lookup(&announced, program % PROGRAM_SLOTS);

	if (!last || (last->program == program && now_ns - last->time_ns < YOUNG_PROCESS_NS))
		return false;
	*last = (struct announcement){ program, now_ns };
	return true;
}

/* The ring takes only sizes that are constants. */
static __always_inline bool emit_sized(const struct sample_record *draft, __u64 wakeup,
				       const __u32 chunks)
{
	struct sample_record *s =
		bpf_ringbuf_reserve(&samples, sizeof(*s) + (__u64)chunks * STACK_CHUNK_BYTES, 0);
	__u64 frames = (__u64)draft->kernel_frames + draft->user_frames;

	if (!s)
		return false;
	if (frames > 2ULL * SAMPLE_MAX_FRAMES)
		frames = 0;
	bpf_probe_read_kernel(s, SAMPLE_HEADER_BYTES + frames * sizeof(__u64), draft);
	bpf_probe_read_kernel(s->registers, sizeof(s->registers), draft->registers);
	s->flags |= SAMPLE_HAS_STACK;
	copy_stack(s, draft->stack_start, draft->stack_bytes, chunks);
	bpf_ringbuf_submit(s, wakeup);
	return true;
}

__noinline int emit_with_stack(__u64 wakeup)
{
	const struct sample_record *s = lookup(&drafts, 0);

	if (!s)
		return false;
	if (s->stack_bytes <= 2 * STACK_CHUNK_BYTES)
		return emit_sized(s, wakeup, 2);
	if (s->stack_bytes <= 4 * STACK_CHUNK_BYTES)
		return emit_sized(s, wakeup, 4);
	if (s->stack_bytes <= 8 * STACK_CHUNK_BYTES)
		return emit_sized(s, wakeup, 8);
	if (s->stack_bytes <= 16 * STACK_CHUNK_BYTES)
		return emit_sized(s, wakeup, 16);
	if (s->stack_bytes <= 32 * STACK_CHUNK_BYTES)
		return emit_sized(s, wakeup, 32);
	return emit_sized(s, wakeup, STACK_MAX_BYTES / STACK_CHUNK_BYTES);
}

/* pc is the user address that was sampled, or 0. Returns false if the sample is lost. */
__noinline int emit_draft(__u64 pc)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct sample_record *s = lookup(&drafts, 0);

	if (!s)
		return false;

	__u64 waiting = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA);
	__u64 frames = (__u64)s->kernel_frames + s->user_frames;
	bool has_stack = pc && !(s->flags & SAMPLE_KERNEL_THREAD) && plan_copy(task, s, pc);
	/* The agent reads on a timer; waking it each time would cost more than the sample. */
	__u64 wakeup = waiting > ring_bytes / 4 || (has_stack && is_news(task, s))
			       ? BPF_RB_FORCE_WAKEUP
			       : BPF_RB_NO_WAKEUP;

	/* In an NMI the ring refuses a writer while another CPU has its lock, however empty. */
	for (int try = 0; try < OUTPUT_TRIES && has_stack; try++)
		/* The last quarter is for samples without stacks, which take far less room. */
		if (waiting < ring_bytes / 4 * 3 && emit_with_stack(wakeup))
			return true;
	if (has_stack)
		s->flags |= SAMPLE_STACK_SHED;
	for (int try = 0; try < OUTPUT_TRIES && frames <= 2ULL * SAMPLE_MAX_FRAMES; try++)
		if (!bpf_ringbuf_output(&samples, s, SAMPLE_HEADER_BYTES + frames * sizeof(__u64),
					wakeup))
			return true;
	return false;
}

static __always_inline __u64 take_frames(void *ctx, void *frames, __u64 flags)
{
	__u64 bytes = bpf_get_stack(ctx, frames, FRAME_BYTES, flags);

	return bytes <= FRAME_BYTES ? bytes : 0;
}

static __always_inline bool emit(void *ctx, struct sample_record *s)
{
	/* A precise event's registers are not those that the stack goes with. */
	__u64 pc = s->weight && s->window.opened_at ? 0 : interrupted_user_address(ctx);
	__u64 kernel_bytes = pc ? 0 : take_frames(ctx, s->frames, 0);
	__u64 *user = (__u64 *)((char *)s->frames + kernel_bytes);

	s->kernel_frames = kernel_bytes / sizeof(__u64);
	s->user_frames = 1;
	if (pc && lacks_frame_pointer(ctx))
		s->frames[0] = pc;
	else
		s->user_frames = take_frames(ctx, user, BPF_F_USER_STACK) / sizeof(__u64);
	describe_thread();
	return emit_draft(s->user_frames ? *user : 0);
}
