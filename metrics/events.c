#include "metrics/events.h"

#include <linux/perf_event.h>

#include "base/text.h"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define LOAD_MISSES(cache)                                                                         \
	PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 |       \
				    PERF_COUNT_HW_CACHE_RESULT_MISS << 16

static const struct event events[] = {
	{ "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", NULL, HARDWARE(INSTRUCTIONS) },
	{ "cache-references", NULL, HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", NULL, HARDWARE(CACHE_MISSES) },
	{ "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", NULL, HARDWARE(BRANCH_MISSES) },
	{ "stalled-cycles-frontend", NULL, HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", NULL, HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "L1-dcache-load-misses", NULL, LOAD_MISSES(L1D) },
	{ "dTLB-load-misses", NULL, LOAD_MISSES(DTLB) },
	{ "page-faults", "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN) },
	{ "cpu-clock", NULL, SOFTWARE(CPU_CLOCK) },
};

/* These go with a change of thread, which rejects the window: they would always read zero. */
static const char *const never_in_a_window[] = {
	"context-switches", "cs", "cpu-migrations", "migrations", "major-faults", NULL,
};

int event_find(const char *name, const struct event **out, struct error *err)
{
	const char *names[G_N_ELEMENTS(events) + 1] = { 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
		const struct event *e = &events[i];

		if (g_ascii_strcasecmp(name, e->name) == 0 ||
		    (e->alias && g_ascii_strcasecmp(name, e->alias) == 0)) {
			*out = e;
			return 0;
		}
		names[i] = e->name;
	}
	if (g_strv_contains(never_in_a_window, name))
		return error_set(
			err, -EINVAL,
			"%s happens as a thread leaves its CPU, so no window can count it; "
			"use perf stat",
			name);
	g_autofree char *hint = text_suggest(name, names);
	return error_set(err, -EINVAL, "unknown event '%s'; %s", name, hint);
}
