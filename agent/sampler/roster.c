#include "agent/sampler/roster.h"

#include "agent/host.h"
#include "agent/sampler/calibrate.h"
#include "base/array.h"

/* Triggers, the feed of process events, and some to spare. */
#define OTHER_FILES_PER_CPU 4

void roster_init(struct roster *r, const struct catalog *catalog, const struct programs *programs)
{
	*r = (struct roster){
		.catalog = catalog,
		.programs = programs,
		.kinds = g_new0(struct kind, catalog->types->len),
		.ready = g_ptr_array_new(),
		.stations = g_ptr_array_new(),
		.kind_of = g_new0(struct kind *, programs->n_cpus),
	};
	g_ptr_array_set_size(r->stations, (int)programs->n_cpus);
}

static bool lacks(const struct roster *r, int cpu)
{
	return (guint)cpu < r->stations->len && !r->stations->pdata[cpu];
}

guint roster_lacking(const struct roster *r, const GArray *cpus)
{
	guint n = 0;

	ARRAY_EACH(const int, cpu, cpus)
		n += lacks(r, *cpu);
	return n;
}

/* The first CPU of a kind shows what fits, while nothing of ours holds its counters. */
static struct kind *find_kind(struct roster *r, int cpu, guint n_cpus)
{
	guint type = core_type_of(r->catalog->types, cpu);
	struct fit fit = counters_fit(cpu, engine_counters(r->programs->engine));
	struct kind *k = &r->kinds[type];
	guint files = OTHER_FILES_PER_CPU;

	if (!k->schedule) {
		k->type = r->catalog->types->pdata[type];
		k->by_cycles = fit.triggers > 0;
		k->schedule = schedule_make(r->catalog, type, r->catalog->chosen, &fit);
		k->events_per_window =
			settings_event_rate(r->catalog->settings) / r->catalog->settings->rate;
		k->ways = ways_find(k->schedule, k->type, fit, k->events_per_window > 0);
		k->probes = g_new0(struct group_probe, k->schedule->groups->len);
	}
	for (guint g = 0; g < k->schedule->groups->len; g++)
		files += kind_group(k, g)->len;
	host_allow_files(n_cpus * files);
	return k;
}

int roster_open(struct roster *r, const GArray *cpus, GArray *opened, struct error *err)
{
	int result = 0;

	ARRAY_EACH(const int, cpu, cpus) {
		if (!lacks(r, *cpu))
			continue;
		r->kind_of[*cpu] = find_kind(r, *cpu, cpus->len);

		int rc = station_open(r->programs, r->kind_of[*cpu], *cpu,
				      (struct station **)&r->stations->pdata[*cpu], err);
		if (rc == 0 && opened)
			g_array_append_val(opened, *cpu);
		/* That is the answer for a CPU that has just gone offline. */
		if (rc < 0 && rc != -ENODEV)
			result = rc;
	}
	return result;
}

int roster_check_events(const struct roster *r, struct error *err)
{
	ARRAY_EACH(const struct mention, m, r->catalog->settings->events) {
		const char *reason = NULL;
		bool counted = false;

		for (guint i = 0; !counted && i < r->catalog->types->len; i++) {
			if (r->kinds[i].schedule) {
				reason = schedule_why_not(r->kinds[i].schedule, m->name);
				counted = !reason;
			}
		}
		if (reason)
			return error_set(err, -ENOTSUP,
					 "cannot count %s: %s; leave it out, or see saccade doctor",
					 m->name, reason);
	}
	return 0;
}

static void close_station(struct roster *r, guint cpu)
{
	station_free(g_steal_pointer(&r->stations->pdata[cpu]));
}

static int make_ready(struct roster *r, struct kind *k, struct error *err)
{
	struct calibration c = { k, r->stations, r->catalog->settings };
	int rc = calibrate_first(&c, err);

	if (rc < 0) {
		for (guint cpu = 0; cpu < r->stations->len; cpu++)
			if (r->kind_of[cpu] == k)
				close_station(r, cpu);
		return rc;
	}
	station_rest(c.used);
	for (guint i = 0; i < r->ready->len; i++)
		k->first_group += ((struct kind *)r->ready->pdata[i])->schedule->groups->len;
	g_ptr_array_add(r->ready, k);
	return 0;
}

int roster_calibrate(struct roster *r, struct error *err)
{
	int result = 0;

	for (guint cpu = 0; cpu < r->stations->len; cpu++) {
		struct kind *k = r->kind_of[cpu];
		int rc = r->stations->pdata[cpu] && !k->window ? make_ready(r, k, err) : 0;

		result = rc < 0 ? rc : result;
	}
	return result;
}

void roster_recalibrate(struct roster *r, double rate)
{
	for (guint i = 0; i < r->ready->len; i++) {
		struct calibration c = { r->ready->pdata[i], r->stations, r->catalog->settings };

		calibrate_again(&c);
		if (c.used && !station_resume(c.used, rate))
			close_station(r, (guint)c.used->cpu);
	}
}

/* The kernel's hook in each fault stays for as long as any event is open, even a disabled one. */
void roster_shed_faults(struct roster *r, bool shed, double rate)
{
	struct error unused;

	for (guint i = 0; i < r->catalog->types->len; i++)
		r->kinds[i].sheds_faults = shed;
	for (guint cpu = 0; cpu < r->stations->len; cpu++) {
		struct station **s = (struct station **)&r->stations->pdata[cpu];

		if (!*s)
			continue;
		close_station(r, cpu);
		/* One that fails is lacking, and so is counted and tried again. */
		if (station_open(r->programs, r->kind_of[cpu], (int)cpu, s, &unused) == 0 &&
		    !station_start(*s, rate))
			close_station(r, cpu);
	}
}

void roster_each(struct roster *r, bool (*step)(struct station *s, double rate), double rate)
{
	for (guint cpu = 0; cpu < r->stations->len; cpu++)
		if (r->stations->pdata[cpu] && !step(r->stations->pdata[cpu], rate))
			close_station(r, cpu);
}

double roster_close(struct roster *r)
{
	double unfinished = 0;

	for (guint cpu = 0; cpu < r->stations->len; cpu++) {
		unfinished +=
			r->stations->pdata[cpu] ? station_unfinished(r->stations->pdata[cpu]) : 0;
		close_station(r, cpu);
	}
	return unfinished;
}

void roster_clear(struct roster *r)
{
	if (!r->catalog)
		return;
	roster_close(r);
	for (guint i = 0; i < r->catalog->types->len; i++) {
		schedule_free(r->kinds[i].schedule);
		g_clear_pointer(&r->kinds[i].ways, g_hash_table_unref);
		g_free(r->kinds[i].probes);
	}
	g_free(r->kinds);
	g_free(r->kind_of);
	g_ptr_array_unref(r->ready);
	g_ptr_array_unref(r->stations);
	*r = (struct roster){ 0 };
}
