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
	int64_t asked_ns; /* the window */
	size_t n_gaps, n_windows;
	struct gap {
		int64_t from_ns, to_ns;
	} gaps[SPIN_MAX_GAPS];
	struct window windows[CALIBRATION_MAX_WINDOWS];
};

struct probe {
	double time_ns;                     /* of a window, inside the two interrupts */
	double counts[WINDOW_MAX_COUNTERS]; /* likewise */
	double pair_ns;                     /* both interrupts, whole */
};

/* Returns false unless both spins, with unlike windows, prove that the periods alternate. */
bool probe_measure(const struct spin *shorter, const struct spin *longer, size_t n_counters,
		   struct probe *out);

struct probe_history {
	size_t total;
	struct probe recent[PROBE_HISTORY];
};

void probe_remember(struct probe_history *h, const struct probe *measured);
/* The recent mean, and one standard deviation of how far real windows may be from it. */
void probe_estimate(const struct probe_history *h, struct probe *mean, struct probe *error);

/* The shortest window of which the probe effect is a small part. */
int64_t probe_default_window(double probe_ns);
/* The lengths outside which a window is rejected. */
int64_t window_min_length(int64_t window_ns, double probe_ns);
int64_t window_max_length(int64_t window_ns, double probe_ns);
