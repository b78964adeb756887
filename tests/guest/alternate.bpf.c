/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Callers of the module's kfunc, for alternate.c. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "alternate.h"

struct bpf_perf_event_data {
	__u64 unused;
};

extern int bpf_saccade_alternate(struct bpf_perf_event_data *ctx, __u64 window, __u64 rest) __ksym;

struct trace trace;

SEC("perf_event")
int overflow(struct bpf_perf_event_data *ctx)
{
	int answer = bpf_saccade_alternate(ctx, trace.window, trace.rest);
	__u64 n = trace.n_overflows;

	if (n < MAX_OVERFLOWS) {
		trace.overflows[n] = (struct overflow){ bpf_ktime_get_ns(), answer };
		trace.n_overflows = n + 1;
	}
	return 0;
}

SEC("tracepoint")
int on_tracepoint(void *ctx)
{
	return bpf_saccade_alternate(ctx, trace.window, trace.rest);
}

SEC("tp_btf/sched_switch")
int on_tracing(void *ctx)
{
	bpf_saccade_alternate(ctx, trace.window, trace.rest);
	return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
