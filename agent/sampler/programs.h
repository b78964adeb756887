/* The BPF programs, loaded for one engine, and the memory that they share with the agent. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/shared.h"
#include "settings/settings.h"

struct programs_opts {
	enum engine engine;
	size_t n_cpus;       /* one more than the highest number that a CPU can ever have */
	bool follow_some;    /* sample only the processes marked in `followed` */
	uint32_t ring_bytes; /* a power of two */
	const struct settings *settings; /* for its rules */
};

struct programs {
	struct sampler_bpf *bpf;
	enum engine engine;
	bool plain_reads;                /* this kernel makes us pin the counters */
	volatile struct cpu_state *cpus; /* by CPU number */
	volatile uint8_t *followed;      /* enum follow by PID, if follow_some */
	size_t n_cpus;
};

/* On failure too, release p with programs_unload(). */
int programs_load(struct programs *p, const struct programs_opts *opts, struct error *err);
/* Has windows on cpu read this perf event as their counter i. With -1, lets go of it. */
int programs_connect(const struct programs *p, int cpu, uint32_t i, int fd);
void programs_unload(struct programs *p);
