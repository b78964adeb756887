/* One interval's counts and metrics, as JSON. No system calls. */
#pragma once

#include "agent/counting/slate.h"
#include "agent/pmu/perf.h"

struct stat_reading {
	const struct slate *slate;
	const struct perf_count *counts; /* one for each event */
	const struct perf_count *totals; /* since the start; or NULL */
	const char *shortfall;           /* why they may all be too low; or NULL */
	struct latency_sources latencies;
};

/* Adds "cpu_seconds", "events" and "metrics". */
void stat_line_fill(const struct stat_reading *r, json_t *line);
