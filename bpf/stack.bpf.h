/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Copies the running thread's registers and the live part of its user stack, for the agent. */
#pragma once

#include "bpf/follow.bpf.h"
#include "bpf/registers.bpf.h"

#define RED_ZONE_BYTES 128
/* A thread's own variables lie between its stack and its pointer. */
#define NEAR_TOP_BYTES (2ULL * STACK_MAX_BYTES)
/* Where the stack's top is unknown, or too far to reach anyway. */
#define BLIND_COPY_BYTES (32 << 10)
#define KERNEL_STACK_MIN_BYTES (16 << 10)
#define KERNEL_STACK_SIZES 3
#define FRED_PADDING_BYTES 16

/*
 * Some releases from Linux 5.19 to 6.4 take this lock to check a copy from user memory, and so hang
 * if the interrupt came while the CPU had it. 0: no such lock. One that cannot be read counts as
 * taken.
 */
volatile __u64 vmap_lock;

static __always_inline bool copy_could_hang(const struct sample_record *s)
{
	__u32 taken = 0;

	return vmap_lock && s->kernel_frames &&
	       (bpf_probe_read_kernel(&taken, sizeof(taken), (void *)vmap_lock) || taken);
}

/*
 * The user's registers are at the top of the kernel's stack, whose size no type tells. Older
 * kernels have no helper for them, so they are known by holding the address that was sampled.
 */
static __always_inline bool take_registers(struct task_struct *task, __u64 pc, __u64 *registers)
{
	char *base = (char *)BPF_CORE_READ(task, stack) - bpf_core_type_size(struct pt_regs);
	__u32 bytes = bpf_core_type_size(struct pt_regs);

	if (bytes > SAMPLE_REGISTERS * sizeof(__u64))
		bytes = SAMPLE_REGISTERS * sizeof(__u64);
	for (__u32 i = 0; i < 2 * KERNEL_STACK_SIZES; i++) {
		char *at =
			base + (KERNEL_STACK_MIN_BYTES << i / 2) - (i % 2 ? FRED_PADDING_BYTES : 0);

		if (!bpf_probe_read_kernel(registers, bytes, at) && registers[pc_index] == pc)
			return true;
	}
	return false;
}

/* Thread libraries put a thread's own data right above its stack. */
static __always_inline __u64 thread_pointer(struct task_struct *task)
{
	struct task_struct___x86 *x86 = (void *)task;
	struct task_struct___arm64 *arm64 = (void *)task;

	if (bpf_core_field_exists(x86->thread.fsbase))
		return BPF_CORE_READ(x86, thread.fsbase);
	return bpf_core_field_exists(arm64->thread.uw.tp_value)
		       ? BPF_CORE_READ(arm64, thread.uw.tp_value)
		       : 0;
}

/* Decides what to copy. The arguments and the environment lie above start_stack. */
static __always_inline bool plan_copy(struct task_struct *task, struct sample_record *s, __u64 pc)
{
	if (copy_could_hang(s) || !take_registers(task, pc, s->registers))
		return false;

	__u64 start = (s->registers[sp_index] - RED_ZONE_BYTES) & -(__u64)STACK_CHUNK_BYTES;
	__u64 bytes = s->start_stack - start;

	if (bytes > NEAR_TOP_BYTES)
		bytes = thread_pointer(task) - start;
	if (bytes > NEAR_TOP_BYTES)
		bytes = BLIND_COPY_BYTES;
	if (bytes > STACK_MAX_BYTES)
		bytes = STACK_MAX_BYTES;
	s->stack_start = start;
	s->stack_bytes = bytes;
	return true;
}

/* Returns the chunk's bit if it cannot be read. A branch here would double the verifier's work. */
static __always_inline __u64 copy_chunk(struct sample_record *s, __u64 start, __u64 i, __u64 bytes)
{
	__u64 at = i * STACK_CHUNK_BYTES;

	return (__u64)bpf_probe_read_user(s->stack + at, bytes, (void *)(start + at)) >> 63 << i;
}

/* A page that was never touched, as in a large buffer, cannot be read from here. */
static __always_inline void copy_stack(struct sample_record *s, __u64 start, __u64 bytes,
				       const __u32 chunks)
{
	__u64 whole = bytes / STACK_CHUNK_BYTES;
	__u64 holes = copy_chunk(s, start, whole & (chunks - 1), bytes % STACK_CHUNK_BYTES);

	for (__u64 i = 0; i < chunks && i < whole; i++)
		holes |= copy_chunk(s, start, i, STACK_CHUNK_BYTES);
	s->stack_holes = holes;
}
