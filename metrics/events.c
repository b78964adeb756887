#include "metrics/events.h"

#include <linux/perf_event.h>
#include <string.h>

#define HARDWARE(name) PERF_COUNT_HW_##name, PERF_TYPE_HARDWARE
#define SOFTWARE(name) PERF_COUNT_SW_##name, PERF_TYPE_SOFTWARE
#define CACHE_EVENT(name, cache, op, result)                                                       \
	{                                                                                          \
		name, NULL,                                                                        \
			PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##op << 8 |           \
				PERF_COUNT_HW_CACHE_RESULT_##result << 16,                         \
			PERF_TYPE_HW_CACHE                                                         \
	}
#define CACHE(name, cache)                                                                         \
	CACHE_EVENT(name "-loads", cache, READ, ACCESS),                                           \
		CACHE_EVENT(name "-load-misses", cache, READ, MISS),                               \
		CACHE_EVENT(name "-stores", cache, WRITE, ACCESS),                                 \
		CACHE_EVENT(name "-store-misses", cache, WRITE, MISS),                             \
		CACHE_EVENT(name "-prefetches", cache, PREFETCH, ACCESS),                          \
		CACHE_EVENT(name "-prefetch-misses", cache, PREFETCH, MISS)

const struct generic_event generic_events[] = {
	{ "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", NULL, HARDWARE(INSTRUCTIONS) },
	{ "cache-references", NULL, HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", NULL, HARDWARE(CACHE_MISSES) },
	{ "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", NULL, HARDWARE(BRANCH_MISSES) },
	{ "bus-cycles", NULL, HARDWARE(BUS_CYCLES) },
	{ "ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES) },
	{ "stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
	CACHE("L1-dcache", L1D),
	CACHE("L1-icache", L1I),
	CACHE("LLC", LL),
	CACHE("dTLB", DTLB),
	CACHE("iTLB", ITLB),
	CACHE("branch", BPU),
	CACHE("node", NODE),
	{ "page-faults", "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN) },
	{ "alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS) },
	/* One task has a whole window, so its clock is the CPU's. */
	{ "cpu-clock", "task-clock", SOFTWARE(CPU_CLOCK) },
	{ "context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), true },
	{ "cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), true },
	{ "major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ), true },
	{ 0 },
};

static size_t match(const char *text, const char *name)
{
	size_t len = name ? strlen(name) : 0;

	return name && g_ascii_strncasecmp(text, name, len) == 0 && !g_ascii_isalnum(text[len]) &&
			       text[len] != '_' && text[len] != '.'
		       ? len
		       : 0;
}

static const struct generic_event *find_prefix(const char *text, size_t *len)
{
	const struct generic_event *found = NULL;

	*len = 0;
	for (const struct generic_event *e = generic_events; e->name; e++) {
		size_t matched = MAX(match(text, e->name), match(text, e->alias));

		if (matched > *len) {
			*len = matched;
			found = e;
		}
	}
	return found;
}

const struct generic_event *generic_event_find(const char *name)
{
	size_t len;
	const struct generic_event *e = find_prefix(name, &len);

	return name[len] ? NULL : e;
}

size_t generic_event_prefix(const char *text)
{
	size_t len;

	find_prefix(text, &len);
	return len;
}

bool event_is_software(const char *name)
{
	size_t len;
	const struct generic_event *e = find_prefix(name, &len);

	return e && e->type == PERF_TYPE_SOFTWARE && strchr(":", name[len]);
}

bool event_number_parse(const char *text, uint64_t *value)
{
	bool hex = g_ascii_strncasecmp(text, "0x", 2) == 0;

	return g_ascii_string_to_unsigned(text + (hex ? 2 : 0), hex ? 16 : 10, 0, UINT64_MAX, value,
					  NULL);
}

struct listed_event *listed_event_new(const char *name, const char *pmu, const char *terms)
{
	struct listed_event *e = g_new(struct listed_event, 1);

	*e = (struct listed_event){ g_strdup(name), g_strdup(pmu), g_strdup(terms) };
	return e;
}

void listed_events_add_intel(GPtrArray *events)
{
	g_ptr_array_add(events, listed_event_new("INST_RETIRED.ANY", NULL, "rc0"));
	g_ptr_array_add(events, listed_event_new("CPU_CLK_UNHALTED.THREAD", NULL, "r3c"));
	g_ptr_array_add(events, listed_event_new("CPU_CLK_UNHALTED.CORE", NULL, "r3c"));
	g_ptr_array_add(events, listed_event_new("CPU_CLK_UNHALTED.REF_TSC", NULL, "r0300"));
}

void listed_event_free(struct listed_event *e)
{
	g_free(e->name);
	g_free(e->pmu);
	g_free(e->terms);
	g_free(e);
}
