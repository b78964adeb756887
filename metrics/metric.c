#include "metrics/metric.h"

#include <glib.h>
#include <string.h>

#define NS_PER_MS 1e6

const struct metric builtin_metrics[] = {
	{ "ipc", "instructions", "cycles", 1, true },
	{ "cache_mpki", "cache-misses", "instructions", 1000, true },
	{ "branch_mpki", "branch-misses", "instructions", 1000, true },
	{ "l1d_mpki", "L1-dcache-load-misses", "instructions", 1000, false },
	{ "dtlb_mpki", "dTLB-load-misses", "instructions", 1000, false },
	{ "frontend_stall", "stalled-cycles-frontend", "cycles", 1, false },
	{ "backend_stall", "stalled-cycles-backend", "cycles", 1, false },
	{ "faults_per_ms", "page-faults", NULL, NS_PER_MS, true },
	{ 0 },
};

const struct metric *metric_find(const char *name)
{
	for (const struct metric *m = builtin_metrics; m->name; m++)
		if (strcmp(m->name, name) == 0)
			return m;
	return NULL;
}

const char **metric_names(void)
{
	const char **names = g_new(const char *, G_N_ELEMENTS(builtin_metrics));

	for (size_t i = 0; i < G_N_ELEMENTS(builtin_metrics); i++)
		names[i] = builtin_metrics[i].name;
	return names;
}

struct metric metric_rate_of(const char *event)
{
	char *name = g_strdelimit(g_strconcat(event, "_per_ms", NULL), "-", '_');

	return (struct metric){ name, event, NULL, NS_PER_MS, false };
}
