/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the interrupted registers tell, for far less than bpf_get_stack() takes when it is cold. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/kernel_types.h"

#define LOWEST_STACK (64 << 10)
#define USER_ADDRESS_BITS 57

/* Where these are among the saved registers. */
const volatile __u32 pc_index = 0, sp_index = 0, fp_index = 0;

static __always_inline __u64 interrupted_register(void *ctx, __u32 index)
{
	__u64 *registers = BPF_CORE_READ((struct bpf_perf_event_data_kern *)ctx, regs), value = 0;

	bpf_probe_read_kernel(&value, sizeof(value), registers + index);
	return value;
}

/* 0 if it was the kernel that ran. */
static __always_inline __u64 interrupted_user_address(void *ctx)
{
	__s64 pc = (__s64)interrupted_register(ctx, pc_index);

	return pc > 0 ? pc : 0;
}

/* Following one that is no address costs a fault. A 32-bit program may keep its own elsewhere. */
static __always_inline bool lacks_frame_pointer(void *ctx)
{
	__u64 fp = interrupted_register(ctx, fp_index);

	return (fp < LOWEST_STACK || fp >> USER_ADDRESS_BITS || fp % sizeof(__u64)) &&
	       interrupted_register(ctx, sp_index) >> 32;
}
