#include "agent/pmu/ways.h"

#include <sys/ioctl.h>

#include "agent/pmu/perf.h"
#include "base/fd.h"
#include "base/infile.h"

#define MOST_PRECISE 3
#define TRIAL_PERIOD 4096
/* Far beyond any real skid, which is some hundreds of instructions. */
#define TRIAL_LATE (4ULL * TRIAL_PERIOD)
#define TRIAL_TURNS 10000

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

/*
 * Has the kernel stop the counter at its first interrupt, in a loop that stays in user mode, where
 * nothing masks one. An event that the loop does not cause passes, and is judged as it samples.
 */
static bool overruns(const struct event *e)
{
	struct perf_event_attr attr = {
		.type = e->type,
		.config = e->config[0],
		.config1 = e->config[1],
		.config2 = e->config[2],
		.sample_period = TRIAL_PERIOD,
		.disabled = true,
		.pinned = true,
		.exclude_kernel = true,
		.exclude_hv = true,
	};
	AUTO_CLOSE int fd = perf_open(attr, 0, -1, -1);
	struct perf_reading counted;

	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) < 0)
		return false;
	for (volatile int turn = 0; turn < TRIAL_TURNS; turn++)
		;
	return perf_read(fd, &counted) && counted.value > TRIAL_LATE;
}

/* The best of three, since another interrupt can bring a late one with it. */
static bool interrupts_late(const struct event *e)
{
	bool first = overruns(e), second = overruns(e);

	return first == second ? first : overruns(e);
}

static void try_ways(const struct schedule *s, const struct event *e, const struct fit *fit,
		     unsigned int most, struct way *way)
{
	static const char *const precisions[MOST_PRECISE + 1] = { "interrupt", "precise-1",
								  "precise-2", "precise-3" };

	if (interrupts_late(e)) {
		*way = (struct way){ .reason = WAY_FAITHLESS };
		return;
	}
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
