/* One host's interval, in memory. proto/batch.proto explains the fields. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

#define BATCH_MAX_COUNTERS 12
#define BATCH_MAX_GROUPS 256
#define BATCH_MAX_METRICS 512
#define BATCH_MAX_DEPTH 1024
#define BATCH_MAX_TEXT 4096
#define BATCH_MAX_LABELS 64
#define BATCH_MAX_STEPS 1024
#define BATCH_MAX_SHED 64
#define BATCH_MAX_TOTAL_NAMES 32
#define BATCH_MAX_LATENCIES 256
#define BATCH_NO_CALLER UINT32_MAX
#define BATCH_HAZARD_CERTAIN 1000
#define BATCH_WEIGHT_STEPS 256 /* to each doubling */
/* The precision of the kernel's own events, which have no skid. */
#define BATCH_EXACT "exact"
/* The loss that marks the first batch under other settings. */
#define BATCH_RECONFIGURING "reconfiguring_ms"

/* The totals that are no events. */
#define TOTAL_CPU "cpu-clock"
#define TOTAL_THROTTLED "throttled"
#define TOTAL_PRESSURE "pressure"

enum verdict {
	VERDICT_KEPT,           /* the same function at both ends */
	VERDICT_CROSSED,        /* another function of the same module at the opening */
	VERDICT_CROSSED_MODULE, /* another module at the opening */
	VERDICT_UNOPENED,       /* this one and those below are rejections */
	VERDICT_SWITCHED,
	VERDICT_TOO_SHORT,
	VERDICT_TOO_LONG,
	VERDICT_COUNTERS_STOPPED,
	VERDICT_INTERRUPTED,
	VERDICT_OTHER, /* a newer agent's reason */
	VERDICT_COUNT,
};

static inline bool verdict_is_valid(enum verdict v)
{
	return v <= VERDICT_CROSSED_MODULE;
}

const char *verdict_name(enum verdict v);

struct batch_label {
	const char *name, *value;
};

struct batch_probe {
	double mean, error;
};

/* How a counter takes event samples. Both texts may be NULL. */
struct batch_way {
	const char *precision, *unsampled;
	double weight;
};

struct batch_group {
	uint32_t n_counters;
	const char *names[BATCH_MAX_COUNTERS];
	struct batch_probe probes[BATCH_MAX_COUNTERS];
	double share;
	const char *core_type;
	struct batch_probe probe_ns; /* see batch_time_probe() */
	uint64_t window_cycles;
	struct batch_way ways[BATCH_MAX_COUNTERS];
};

struct batch_metric {
	const char *name, *formula, *unit, *reason, *core_type;
};

struct batch_missing {
	const char *name, *reason;
};

struct batch_module {
	const char *id, *name;
	bool kernel;
};

struct batch_function {
	uint32_t module;
	uint64_t start;
	const char *name; /* "" if unknown */
};

struct batch_node {
	uint32_t caller; /* an earlier node, or BATCH_NO_CALLER */
	uint32_t function;
	uint32_t offset;
};

struct batch_sample {
	uint64_t time_us; /* since the batch's start; never decreases */
	uint32_t tid, label_set, stack, period_us, group, length_ns;
	uint32_t first_count; /* of a valid window, in batch.counts */
	enum verdict verdict;
	uint32_t hazard;
	bool unwatched;
};

struct batch_event {
	uint64_t time_us; /* as in a sample */
	uint32_t label_set, stack, group, counter;
	double weight;
};

struct batch_overhead {
	const char *kind;
	int32_t cpu; /* -1: not on one CPU */
	uint64_t count, time_ns;
	bool measured;
	const char *stage; /* or NULL */
};

struct batch_memory {
	uint64_t resident_bytes, peak_bytes, bpf_bytes, limit_bytes;
};

struct batch_step {
	uint64_t time_us;
	const char *action, *subject;
	double before, after;
	const char *reason;
};

struct batch_loss {
	const char *reason;
	uint64_t count;
	bool samples;
};

struct batch_latency {
	const char *event;
	double mean;
};

struct batch_calibration {
	const char *file, *cpu;
	GArray *latencies; /* struct batch_latency */
};

struct batch_total {
	uint32_t label_set, name;
	uint64_t amount, unknown_ns;
};

struct batch_totals {
	GPtrArray *names; /* of strings; empty unless totals were counted */
	GArray *rows;     /* struct batch_total */
	const char *shortfall;
	uint64_t steal_ns, wanted_ns;
};

/* Every string in it is static or comes from batch_text(). */
typedef struct batch {
	uint8_t run_id[16];
	uint64_t sequence;
	int64_t start_unix_ns, duration_ns;
	const char *agent_version;
	uint64_t batches_dropped;

	const char *engine, *trigger;
	double rate, effective_rate, event_rate;
	int64_t window_ns;
	uint32_t cpus;
	bool counts_kernel;
	uint64_t config_version;
	double budget_cores;
	GPtrArray *shed; /* of strings */
	struct batch_probe probe_ns;
	GArray *groups;  /* struct batch_group */
	GArray *missing; /* struct batch_missing */
	GArray *metrics; /* struct batch_metric */
	const char *cpuid;
	struct batch_calibration calibration;

	GArray *labels;             /* struct batch_label */
	GPtrArray *label_sets;      /* each a GArray of struct batch_label */
	GArray *modules;            /* struct batch_module */
	GArray *functions;          /* struct batch_function */
	GArray *nodes;              /* struct batch_node */
	GArray *samples;            /* struct batch_sample */
	GArray *counts;             /* uint64_t */
	GArray *events;             /* struct batch_event */
	GArray *overhead;           /* struct batch_overhead */
	GArray *losses;             /* struct batch_loss */
	GArray *steps;              /* struct batch_step */
	struct batch_memory memory; /* all zero from an older agent */
	struct batch_totals totals;

	GStringChunk *texts;
	size_t text_bytes;
} Batch;

struct batch *batch_new(void);
void batch_free(struct batch *b); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Batch, batch_free)

/* A copy that the batch owns: valid UTF-8, cut to BATCH_MAX_TEXT bytes. */
const char *batch_text(struct batch *b, const char *text);
/* Appends to b->labels or to one of b->label_sets. */
void batch_add_label(struct batch *b, GArray *labels, const char *name, const char *value);
GArray *batch_add_label_set(struct batch *b);
/* Does nothing for a count of zero. */
void batch_add_loss(struct batch *b, const char *reason, uint64_t count, bool samples);

/* The probe effect in the lengths of a group's windows. */
struct batch_probe batch_time_probe(const struct batch *b, const struct batch_group *g);
const char *batch_host(const struct batch *b); /* NULL if it has none */
/* About what it takes of memory. */
size_t batch_bytes(const struct batch *b);
/* A new array: the exact CPU time of each label set. */
uint64_t *batch_exact_times(const struct batch *b);
/* Sets the duration: this, or as much more as it takes to hold every sample. */
void batch_end_after(struct batch *b, int64_t duration_ns);
/* The samples that dropping this batch would lose: its own, and those it reports as lost. */
uint64_t batch_samples_at_stake(const struct batch *b);

/* Checks every reference and range, so that readers need not. Fails with -EBADMSG. */
int batch_validate(const struct batch *b, struct error *err);
