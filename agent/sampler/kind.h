/* How one kind of core is sampled: what it counts, its window, and its probe effects. */
#pragma once

#include "agent/pmu/ways.h"
#include "agent/sampler/probe.h"
#include "base/units.h"

struct group_probe {
	struct probe_history history;
	struct probe mean, error;
};

struct kind {
	const struct core_type *type;
	bool by_cycles; /* is the unit of the lengths here; or else nanoseconds */
	struct schedule *schedule;
	GHashTable *ways;
	bool sheds_faults;          /* see sampler_shed_faults() */
	double events_per_window;   /* the allowance of event samples, which follows the rate */
	struct group_probe *probes; /* one for each group */
	int64_t window;             /* 0 until it has been calibrated */
	int64_t on_top; /* of it: the probe effect, which a window in cycles is said without */
	int64_t calibration_window;
	guint last_calibrated; /* of the groups */
	uint32_t first_group;  /* the number of its first group in batches */
};

static inline const GPtrArray *kind_group(const struct kind *k, guint group)
{
	return k->schedule->groups->pdata[group];
}

/* Every group has this counter. */
static inline const struct event *kind_faults(const struct kind *k)
{
	return kind_group(k, 0)->pdata[k->by_cycles];
}

/* What holds for the core, whichever group it counts. */
static inline const struct probe *kind_probe(const struct kind *k)
{
	return &k->probes[0].mean;
}

static inline double kind_probe_length(const struct kind *k)
{
	return probe_length(kind_probe(k), k->by_cycles);
}

/* The window as the setting has it. */
static inline int64_t kind_setting(const struct kind *k)
{
	return k->window - k->on_top;
}

static inline double kind_window_ns(const struct kind *k)
{
	return (double)k->window * kind_probe(k)->ns_per_unit;
}

/* A length in its unit, for people. */
static inline struct words kind_length(const struct kind *k, double length)
{
	struct words w;

	if (!k->by_cycles)
		return format_duration(length);
	g_snprintf(w.text, sizeof(w.text), "%.0f cycles", length);
	return w;
}
