#include "agent/pmu/counters.h"

#include <sys/ioctl.h>

#include "agent/pmu/perf.h"
#include "base/array.h"
#include "base/fd.h"

#define INTEL_SLOTS 0x400

struct group {
	int leader; /* of its hardware events, or -1 */
	int fds[GROUP_MAX_EVENTS];
};

struct counters {
	struct counters_opts opts;
	GArray *groups;
	GArray *owned; /* every descriptor */
	GHashTable
		*software; /* an event to its descriptor: these cost no counter, and never stop */
	int running;       /* a leader, or -1 */
};

static void let_overflow(struct perf_event_attr *attr, const struct way *way)
{
	attr->sample_period = COUNTER_NEVER;
	attr->precise_ip = way->precise_ip;
	/* BPF may take a precise event's stack only if the kernel has. */
	attr->sample_type = way->precise_ip ? PERF_SAMPLE_CALLCHAIN : 0;
	/* Or Intel's driver would let the CPU reload the counter, and windows could not read it. */
	attr->wakeup_events = 1;
}

static int open_event(struct counters *c, const struct event *e, int leader, int *out,
		      struct error *err)
{
	const struct way *way = way_of(c->opts.ways, e);
	bool overflows = way && way->can_overflow;
	bool leads = e->type != PERF_TYPE_SOFTWARE && leader < 0;
	struct perf_event_attr attr = perf_attr_of(e);

	attr.disabled = leads;
	attr.pinned = leads && c->opts.pinned;
	if (overflows)
		let_overflow(&attr, way);
	*out = perf_open(attr, -1, c->opts.cpu, leader);
	if (*out < 0)
		return perf_error(err, e->name, c->opts.cpu);
	g_array_append_val(c->owned, *out);
	if (overflows && c->opts.program_fd &&
	    ioctl(*out, PERF_EVENT_IOC_SET_BPF, c->opts.program_fd) < 0)
		return error_sys(err, "attach a BPF program to %s", e->name);
	return 0;
}

static int open_software(struct counters *c, const struct event *e, int *out, struct error *err)
{
	void *known;

	if (g_hash_table_lookup_extended(c->software, e, NULL, &known)) {
		*out = GPOINTER_TO_INT(known);
		return 0;
	}

	int rc = open_event(c, e, -1, out, err);
	g_hash_table_insert(c->software, (void *)e, GINT_TO_POINTER(*out));
	return rc;
}

static int open_slots(struct counters *c, const GPtrArray *events, struct group *g,
		      struct error *err)
{
	for (guint i = 0; i < events->len; i++) {
		const struct event *e = events->pdata[i];
		struct event slots = {
			"slots", e->type, { INTEL_SLOTS }, e->exclude_user, e->exclude_kernel
		};

		if (e->needs_slots)
			return open_event(c, &slots, -1, &g->leader, err);
	}
	return 0;
}

static int open_group(struct counters *c, const GPtrArray *events, struct error *err)
{
	struct group g = { -1, { -1 } };
	int rc = open_slots(c, events, &g, err);
	bool led_by_slots = g.leader >= 0;

	for (guint i = c->opts.has_trigger; rc == 0 && i < events->len; i++) {
		const struct event *e = events->pdata[i];

		if (e == c->opts.left_out) {
			g.fds[i] = -1;
		} else if (e->type == PERF_TYPE_SOFTWARE) {
			rc = open_software(c, e, &g.fds[i], err);
		} else if (led_by_slots && e->config[0] == INTEL_SLOTS) {
			g.fds[i] = g.leader;
		} else {
			rc = open_event(c, e, g.leader, &g.fds[i], err);
			g.leader = g.leader < 0 ? g.fds[i] : g.leader;
		}
	}
	g_array_append_val(c->groups, g);
	return rc;
}

int counters_open(const struct counters_opts *opts, struct counters **out, struct error *err)
{
	g_autoptr(Counters) c = g_new(struct counters, 1);
	int rc = 0;

	*c = (struct counters){ *opts, ARRAY_OF(struct group), ARRAY_OF(int),
				g_hash_table_new(NULL, NULL), -1 };
	g_array_set_clear_func(c->owned, (GDestroyNotify)close_fd);
	for (guint g = 0; rc == 0 && g < opts->groups->len; g++)
		rc = open_group(c, opts->groups->pdata[g], err);
	if (rc == 0)
		*out = g_steal_pointer(&c);
	return rc;
}

void counters_start(struct counters *c, guint group)
{
	int leader = ARRAY_AT(c->groups, struct group, group)->leader;

	if (c->running >= 0 && c->running != leader)
		ioctl(c->running, PERF_EVENT_IOC_DISABLE, 0);
	if (leader >= 0)
		ioctl(leader, PERF_EVENT_IOC_ENABLE, 0);
	c->running = leader;
}

int counters_fd(const struct counters *c, guint group, guint event)
{
	return ARRAY_AT(c->groups, struct group, group)->fds[event];
}

void counters_free(struct counters *c)
{
	if (!c)
		return;
	/* A BPF map can keep the events alive for a while after they are closed. */
	if (c->running >= 0)
		ioctl(c->running, PERF_EVENT_IOC_DISABLE, 0);
	g_array_unref(c->owned);
	g_array_unref(c->groups);
	g_hash_table_unref(c->software);
	g_free(c);
}

static const struct event cycles = { "cycles", PERF_TYPE_HARDWARE, { PERF_COUNT_HW_CPU_CYCLES } };

/* Pinned, a group either runs at once or never will. Each stays open in *out, holding its place. */
static int hold(int cpu, GPtrArray *events, GHashTable *ways, struct counters **out,
		struct error *err)
{
	g_autoptr(GPtrArray) groups = g_ptr_array_new();
	struct perf_reading unused;

	g_ptr_array_add(groups, events);

	int rc = counters_open(&(struct counters_opts){ groups, cpu, false, true, ways }, out, err);
	if (rc != 0)
		return rc;
	counters_start(*out, 0);
	return (*out)->running < 0 || perf_read((*out)->running, &unused) ? 0 : -ENOSPC;
}

static bool opens_alone(int cpu, const struct event *event)
{
	g_autoptr(GPtrArray) alone = g_ptr_array_new();
	g_autoptr(Counters) held = NULL;
	struct error unused;

	g_ptr_array_add(alone, (void *)event);
	hold(cpu, alone, NULL, &held, &unused);
	return held != NULL;
}

static int test_fit(const struct fit *fit, const GPtrArray *events, struct error *err)
{
	g_autoptr(GPtrArray) triggers = g_ptr_array_new();
	g_autoptr(GPtrArray) rest = g_ptr_array_new();
	g_autoptr(Counters) held_triggers = NULL;
	g_autoptr(Counters) held = NULL;

	while (triggers->len < fit->triggers)
		g_ptr_array_add(triggers, (void *)&cycles);
	for (guint i = fit->triggers > 0; i < events->len; i++)
		g_ptr_array_add(rest, events->pdata[i]);

	int rc = hold(fit->cpu, triggers, NULL, &held_triggers, err);
	if (rc == 0)
		rc = hold(fit->cpu, rest, fit->ways, &held, err);
	if (rc == 0 || rc == -EACCES || rc == -EPERM || rc == -EMFILE || rc == -ENOSYS)
		return rc;
	if (!opens_alone(fit->cpu, &cycles))
		return error_set(err, -ENODEV, NO_PMU);
	if (!opens_alone(fit->cpu, events->pdata[events->len - 1]))
		return error_set(err, -ENOTSUP, NOT_COUNTED);
	return error_set(err, -ENOSPC, "too few free hardware counters on this host%s",
			 fit->triggers > 1 ? "; the engines module and timer leave one more" : "");
}

struct fit counters_fit(int cpu, unsigned int triggers)
{
	return (struct fit){ test_fit, cpu, triggers };
}
