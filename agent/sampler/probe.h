/* The probe effect, from what a spinning thread saw of its own windows. No system calls. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/shared.h"

#define SPIN_MAX_GAPS 512
#define PROBE_HISTORY 8

/* A thread spun on the clock while a pair fired on it. A gap is time that it lost. */
struct spin {
	int64_t asked;   /* the window */
	bool by_cycles;  /* is its unit, and each window's first counter; or else nanoseconds */
	uint32_t clocks; /* a bit for each counter that goes with time, and not with work */
	size_t n_gaps, n_windows;
	struct gap {
		int64_t from_ns, to_ns;
		int64_t turn; /* of the spin's loop */
	} gaps[SPIN_MAX_GAPS];
	struct window windows[CALIBRATION_MAX_WINDOWS];
};

struct probe {
	double time_ns;                     /* of a window, inside the two interrupts */
	double counts[WINDOW_MAX_COUNTERS]; /* likewise */
	double pair_ns;                     /* both interrupts, whole */
	double ns_per_unit;                 /* of the trigger, while the thread ran */
};

/* Returns false unless both spins, with unlike windows, prove that the periods alternate. */
bool probe_measure(const struct spin *shorter, const struct spin *longer, size_t n_counters,
		   struct probe *out);

/* Whether windows of cycles come as asked. */
bool probe_keeps_length(const struct spin *spin);
/*
 * Whether they do and also, less the probe effect, show the spin running at the
 * speed that much longer ones show.
 */
bool probe_is_faithful(const struct spin *spin, const struct spin *longer, double probe_cycles);

struct probe_history {
	size_t total;
	struct probe recent[PROBE_HISTORY];
};

void probe_remember(struct probe_history *h, const struct probe *measured);
/* The recent typical value, and one standard deviation of how far real windows may be from it. */
void probe_estimate(const struct probe_history *h, struct probe *mean, struct probe *error);

/*
 * A CPU's nanoseconds for a cycle, from what it has done since the last time. probe is its kind's,
 * whose speed was that of some CPU, some time ago.
 */
double probe_speed(const struct probe *probe, const struct cpu_speed *recent, double period);

/* What a CPU's interrupts took between two readings, apart from stacks. */
double probe_interrupts_ns(const struct probe *probe, const struct cpu_usage *before,
			   const struct cpu_usage *now);

/* The probe effect in the trigger's unit, which the functions below take and give. */
double probe_length(const struct probe *p, bool by_cycles);
/* The shortest window of which the probe effect is a small part. */
int64_t probe_default_window(double probe, bool by_cycles);
/* The lengths outside which a window is rejected. */
int64_t window_min_length(int64_t window, double probe);
int64_t window_max_length(int64_t window, double probe);
