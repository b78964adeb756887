/*
 * The timer engine. One thread at a time may use a sampler, except that sampler_drain() and
 * sampler_follow() may run beside the rest.
 */
#pragma once

#include "agent/pmu/counters.h"
#include "agent/sampler/probe.h"
#include "settings/settings.h"

#define SAMPLER_ENGINE "timer"
#define SAMPLER_TRIGGER "cpu-clock"

typedef struct sampler Sampler;

/* Borrows the record, which has been checked against its length. */
typedef void sample_fn(void *ctx, const struct sample_record *record, size_t len);

struct sampler_opts {
	const struct settings *settings;
	const GArray *cpus; /* int; must outlive the sampler */
	bool follow_some;   /* sample only what sampler_follow() names */
	sample_fn *on_sample;
	void *ctx;
};

struct sampler_info {
	const struct counters *counters;
	bool plain_reads;
	double rate;
	int64_t window_ns;
	struct probe probe, probe_error;
};

/* Since the sampler started. */
struct cpu_usage {
	uint64_t pairs, capture_ns, lost;
};

/* Loads the programs, proves that periods alternate, and measures the probe effect. */
int sampler_open(const struct sampler_opts *opts, struct sampler **out, struct error *err);
const struct sampler_info *sampler_info(const struct sampler *s);
void sampler_follow(struct sampler *s, uint32_t pid, enum follow how);

/* Starts sampling, or goes on at another rate. */
void sampler_set_rate(struct sampler *s, double rate);
/* Call as jitter_wait_ns() says: draws new periods, and measures the probe effect when that is due.
 */
void sampler_maintain(struct sampler *s);
void sampler_stop(struct sampler *s);

int sampler_fd(const struct sampler *s); /* readable when the buffer is filling */
void sampler_drain(struct sampler *s);
struct cpu_usage sampler_usage(const struct sampler *s, int cpu);

void sampler_free(struct sampler *s); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sampler, sampler_free)
