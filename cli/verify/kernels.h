/* Loops with one known bottleneck each, and what plain counting says of them. */
#pragma once

#include <stdint.h>

#include "cli/verify/loops.h"

#define KERNELS LOOPS
#define KERNEL_OF_FAULTS 4
#define KERNEL_METRICS 4

struct kernel_info {
	const char *name, *function;
	const char *signature; /* the metric in which it stands out, or NULL */
	const char *event;     /* that this metric counts */
};

extern const struct kernel_info kernel_infos[KERNELS];
extern const char *const kernel_metrics[KERNEL_METRICS];

/* NAN for a metric that this host cannot count. */
struct truth {
	double values[KERNELS][KERNEL_METRICS];
	double typical[KERNELS][KERNEL_METRICS];   /* had no call been stalled */
	double signatures_per_s[KERNELS][KERNELS]; /* in the first kernel, of the second's event */
	double call_ns[KERNELS], turn_ns[KERNELS];
};

enum order {
	ORDER_ALONE, /* each for its part of the duration */
	ORDER_TURNS,
	ORDER_PROFILED, /* in turns until it is finished, leaving the PMU to the profiler */
	ORDER_SHORT,    /* likewise, but in calls of a few microseconds, in random order */
};

typedef struct workbench Workbench;

/* The kernels always run on the CPU that this is called on, in a thread of their own. */
int workbench_new(struct workbench **out, struct error *err);
int workbench_cpu(const struct workbench *w);
/* Plain counters are read around each call, or each round of short calls. */
void workbench_start(struct workbench *w, enum order order, int64_t duration_ns);
int workbench_finish(struct workbench *w, struct truth *out, struct error *err);
void workbench_free(struct workbench *w); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Workbench, workbench_free)
