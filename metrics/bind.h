/*
 * Turns a definition into a formula over one kind of core's counters: references are written out,
 * literals become numbers, and branches that this host never takes are dropped with their events.
 * That formula is what travels, so a collector needs to know nothing about the host.
 */
#pragma once

#include "metrics/latency.h"
#include "metrics/library.h"

#define BIND_MAX_BYTES 4096
#define BIND_MAX_REFERENCE_DEPTH 32

/* What a formula may ask of a kind of core. */
struct bind_target {
	const char *pmu;
	const char *cpuid;
	/* NAN if the host does not tell. */
	double (*literal)(void *ctx, const char *name);
	/*
	 * Gives the counter's own name, which it keeps, and what each count is worth. Fails with
	 * -EXDEV for an event that is not a core's.
	 */
	int (*event)(void *ctx, const char *name, const char **counter, double *scale,
		     struct error *err);
	void *ctx;
};

enum metric_status {
	METRIC_AVAILABLE,
	METRIC_UNAVAILABLE, /* understood, but not countable here */
	METRIC_INVALID,
};

typedef struct binding {
	const struct metric *metric;
	enum metric_status status;
	char *reason;         /* unless available */
	char *text;           /* if available */
	GPtrArray *events;    /* the names of those that it needs, known here or not */
	GPtrArray *latencies; /* the events whose retirement latency it uses */
} Binding;

/* The library must have the name, and outlive the result. */
struct binding *metric_bind(const struct library *l, const char *name,
			    const struct bind_target *target);
/* A new reason why it would be null with these latencies, or NULL. notes is as latency_fill() has
 * it. */
char *binding_lack(const struct binding *b, const struct latency_sources *from, json_t *notes);
/* Makes an available one unavailable. */
void binding_refuse(struct binding *b, const char *reason);
void binding_free(struct binding *b);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Binding, binding_free)
