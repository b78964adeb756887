/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The way to the agent. */
#pragma once

#include "bpf/pids.bpf.h"

#define OUTPUT_TRIES 4

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} samples SEC(".maps");

static __always_inline void *lookup(void *map, __u32 key)
{
	return bpf_map_lookup_elem(map, &key);
}
