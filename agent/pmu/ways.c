#include "agent/pmu/ways.h"

#include <linux/perf_event.h>

#include "base/infile.h"

#define MOST_PRECISE 3

/* Other drivers than x86's accept any request for precision, and ignore it. */
static unsigned int most_precise(const struct core_type *type)
{
	g_autofree char *text =
		type->folder ? infile_value("%s/caps/max_precise", type->folder) : NULL;

	return text ? (unsigned int)MIN(g_ascii_strtoull(text, NULL, 10), MOST_PRECISE) : 0;
}

static bool groups_fit(const struct schedule *s, const struct event *e, const struct fit *fit)
{
	struct error unused;

	for (guint g = 0; g < s->groups->len; g++)
		if (g_ptr_array_find(s->groups->pdata[g], e, NULL) &&
		    fit->test(fit, s->groups->pdata[g], &unused) < 0)
			return false;
	return true;
}

static void try_ways(const struct schedule *s, const struct event *e, const struct fit *fit,
		     unsigned int most, struct way *way)
{
	static const char *const precisions[MOST_PRECISE + 1] = { "interrupt", "precise-1",
								  "precise-2", "precise-3" };

	for (unsigned int level = most + 1; level-- > 0;) {
		*way = (struct way){ level, true, precisions[level] };
		if (groups_fit(s, e, fit))
			return;
	}
	*way = (struct way){ .reason = "this PMU can count it, but not interrupt on it" };
}

GHashTable *ways_find(const struct schedule *s, const struct core_type *type, struct fit fit,
		      bool wanted)
{
	g_autoptr(GPtrArray) events = schedule_events(s);
	unsigned int most = most_precise(type);

	fit.ways = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	for (guint i = 0; i < events->len; i++) {
		const struct event *e = events->pdata[i];
		struct way *way = g_new0(struct way, 1);

		g_hash_table_insert(fit.ways, (void *)e, way);
		if (!wanted)
			way->reason = "event samples were turned off, with an event-rate of 0";
		else if (fit.triggers && i == 0) /* each close is a sample of it */
			way->precision = "interrupt";
		else if (e->type != PERF_TYPE_SOFTWARE)
			try_ways(s, e, &fit, most, way);
		else if (e->config[0] <= PERF_COUNT_SW_TASK_CLOCK)
			way->reason = "it is a clock, and time is sampled already";
		else
			*way = (struct way){ 0, true, "exact" };
	}
	return fit.ways;
}
