/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What alternate.c shares with its BPF programs. Include after <linux/types.h>. */
#pragma once

#define MAX_OVERFLOWS 200

struct overflow {
	__u64 ns;
	__s64 answer;
};

struct trace {
	__u64 window;
	__u64 rest;
	__u64 n_overflows;
	struct overflow overflows[MAX_OVERFLOWS];
};
