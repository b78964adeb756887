/*
 * Windows on every CPU, by the best engine that works. One thread at a time may use a sampler,
 * except that sampler_answer() and sampler_follow() may run beside the rest.
 */
#pragma once

#include "agent/sampler/kind.h"

typedef struct sampler Sampler;

struct sampler_opts {
	const struct catalog *catalog; /* with the settings; must outlive the sampler */
	bool follow_some;              /* sample only what sampler_follow() names */
};

struct sampler_info {
	enum engine engine;
	char *passed_over[ENGINE_COUNT]; /* why not, for each engine that was tried before it */
	bool plain_reads;
	double rate;           /* as last set */
	double effective_rate; /* less, if the kernel would throttle that */
	GPtrArray *kinds;      /* struct kind: those that are calibrated, in their groups' order */
	GArray *cpus;          /* int: online when last seen */
	unsigned int fault_counters; /* with that of sampler_shed_faults() */
	size_t cpu_limit;            /* above every CPU's number */
	uint64_t
		unfinished; /* the samples that the periods cut short by stopping would have made */
	uint64_t unsampled; /* how often, in all, a check has found an online CPU unsampled */
};

/*
 * Takes an engine, proves that its periods alternate, and measures the probe effect. If the
 * settings pause it, it then holds no counter, and must not be started or maintained.
 */
int sampler_open(const struct sampler_opts *opts, struct sampler **out, struct error *err);
const struct sampler_info *sampler_info(const struct sampler *s);
void sampler_follow(struct sampler *s, uint32_t pid, enum follow how);

/* Starts sampling, or goes on at another rate. */
void sampler_set_rate(struct sampler *s, double rate);
/*
 * Call as jitter_wait_ns() says: draws new periods, and rotates the groups. Adds to `returned` each
 * CPU, as an int, that had to be opened afresh.
 */
void sampler_maintain(struct sampler *s, GArray *returned);
/* Call after that: whether it is time for the next, which measures the probe effect again. */
bool sampler_needs_calibration(const struct sampler *s);
void sampler_calibrate(struct sampler *s);
/*
 * Call before that, and whenever sampler_fd() was readable: keeps the rate under the kernel's
 * limit, and mends what throttling or a storm of events has broken.
 */
void sampler_repair(struct sampler *s);
void sampler_stop(struct sampler *s);

/* Readable from when samples should not wait any longer, until sampler_answer(). */
int sampler_fd(const struct sampler *s);
void sampler_answer(const struct sampler *s);
/* The oldest sample, checked against its length, or NULL. It lasts until sampler_pop(). */
const struct sample_record *sampler_peek(struct sampler *s);
void sampler_pop(struct sampler *s);
/* Has sampler_peek() pass on each membership, before the first sample that has it. */
typedef void membership_fn(void *ctx, const struct membership_record *r, size_t text_bytes);
void sampler_on_membership(struct sampler *s, membership_fn *fn, void *ctx);
/* See admissions in bpf/membership.bpf.h. */
volatile __u64 *sampler_admissions(struct sampler *s);
/* See vmap_lock in bpf/stack.bpf.h. Call before sampling starts. */
void sampler_avoid_lock(struct sampler *s, uint64_t address);
/* The most that a sample of this event would stand for now, on any CPU; or 0. */
double sampler_event_weight(const struct sampler *s, const struct event *event);
/* Closes the counter of page faults, or opens it again. Meanwhile windows read the thread's own
 * count. */
void sampler_shed_faults(struct sampler *s, bool shed);
/* Since the sampler started. */
struct cpu_usage sampler_usage(const struct sampler *s, int cpu);
/* What the interrupts between two such readings took, apart from stacks. */
double sampler_interrupts_ns(const struct sampler *s, int cpu, const struct cpu_usage *before,
			     const struct cpu_usage *now);
/* Adds up what bytes_of says of each BPF map's descriptor. */
uint64_t sampler_map_bytes(const struct sampler *s, uint64_t (*bytes_of)(int fd));

void sampler_free(struct sampler *s); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sampler, sampler_free)
