/* Loading the BPF programs, together with the counters that they read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/pmu/counters.h"
#include "bpf/shared.h"

struct programs_opts {
	const GPtrArray *events; /* const struct event */
	const GArray *cpus;      /* int, ascending */
	bool follow_some;        /* sample only the processes marked in `followed` */
	uint32_t ring_bytes;     /* a power of two */
};

struct programs {
	struct sampler_bpf *bpf;
	struct counters *counters;
	bool plain_reads;                /* this kernel made us pin the counters */
	volatile struct cpu_state *cpus; /* by CPU number */
	volatile uint8_t *followed;      /* enum follow by PID, if follow_some */
	size_t n_cpus;
};

/* On failure too, release p with programs_unload(). */
int programs_load(struct programs *p, const struct programs_opts *opts, struct error *err);
void programs_unload(struct programs *p);
