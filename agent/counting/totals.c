#include "agent/counting/totals.h"

#include <string.h>

#include "agent/counting/stalls.h"
#include "agent/counting/switches.h"
#include "agent/host.h"
#include "agent/pmu/counters.h"
#include "agent/pmu/cpus.h"
#include "base/clock.h"
#include "base/log.h"

/* What the programs' own clock does not see of a switch. bench/switches.py measures it. */
#define CALL_NS 150
#define SHORTFALL                                                                                  \
	"some CPU time found no account: too many programs or cgroups came at once, or one nests too deep"

static const struct scope services = { SCOPE_SERVICES };

struct totals {
	struct slate *slate;
	struct totals_cost spent; /* by programs that have gone */
	/* While it counts. */
	struct switches *switches;
	struct pods *pods;
	struct labeler *labeler;
	struct stalls *stalls;
	uint64_t unbooked_ns;
};

/* One label set's. */
struct service_sum {
	struct stall stall;
	struct perf_count counts[];
};

struct charge {
	struct totals *totals;
	struct processes *processes;
	struct builder *builder;
	GPtrArray *labels, *sums; /* the second by label set, with gaps */
	uint64_t unbooked_ns;
};

int totals_open(const struct catalog *c, struct pods *pods, struct totals **out, struct error *err)
{
	static const char *const usual[] = { "cycles", "instructions", "page-faults" };
	const GArray *named = c->settings->total_events;
	g_autoptr(Slate) slate = slate_new(c);

	slate_add_event(slate, "context-switches", false, err);
	for (size_t i = 0; !named->len && i < G_N_ELEMENTS(usual); i++)
		slate_add_event(slate, usual[i], false, err);
	ARRAY_EACH(const struct mention, m, named) {
		if (slate_add_event(slate, m->name, true, err) < 0 ||
		    slate_check_named(slate, err) < 0)
			return error_wrap(err, -ENOTSUP, "%s", m->place);
	}
	*out = g_new(struct totals, 1);
	**out = (struct totals){ g_steal_pointer(&slate), .pods = pods };
	return 0;
}

static struct counters *hold_place(const struct slate *slate, int cpu)
{
	g_autoptr(GPtrArray) groups = g_ptr_array_new();
	g_autoptr(GPtrArray) events = g_ptr_array_new();
	guint type = core_type_of(slate->catalog->types, cpu);
	struct counters *held = NULL;
	struct error unused;

	ARRAY_EACH(const struct slate_event, e, slate->events) {
		if (slate_event_on(e, type) && e->by_type[type].type != PERF_TYPE_SOFTWARE)
			g_ptr_array_add(events, &e->by_type[type]);
	}
	g_ptr_array_add(groups, events);
	if (counters_open(&(struct counters_opts){ groups, cpu, .pinned = true }, &held, &unused) ==
	    0)
		counters_start(held, 0);
	return held;
}

/* Shared counters give way to the pinned trials by which groups are packed, so these stand in. */
int totals_open_sampler(struct totals *t, const struct sampler_opts *opts, struct sampler **out,
			struct error *err)
{
	g_autoptr(GPtrArray) held = g_ptr_array_new_with_free_func((GDestroyNotify)counters_free);
	g_autoptr(GArray) cpus = NULL;

	if (t && cpus_read("", "online", &cpus, err) == 0) {
		host_allow_more_files(cpus->len * t->slate->events->len);
		ARRAY_EACH(const int, cpu, cpus)
			g_ptr_array_add(held, hold_place(t->slate, *cpu));
	}
	return sampler_open(opts, out, err);
}

static void start(struct totals *t)
{
	struct error err;

	if (switches_open(t->slate, &services, &t->switches, &err) < 0) {
		log_warn("there will be no totals: %s", err.text);
		return;
	}

	g_autofree char *unified = cgroupfs_mount(NULL), *cpu = cgroupfs_mount("cpu");

	t->labeler =
		labeler_new(t->slate->catalog->settings, t->pods, switches_admissions(t->switches));
	t->stalls = stalls_new(unified, cpu, "/proc");
	t->unbooked_ns = 0;
	if (slate_check_named(t->slate, &err) < 0)
		log_warn("the totals %s", err.text);
	if (switches_why_alone(t->switches))
		log_warn("the totals' counters are not shared: %s",
			 switches_why_alone(t->switches));
}

void totals_switch(struct totals *t, bool on)
{
	if (on && !t->switches)
		start(t);
	if (on || !t->switches)
		return;
	t->spent = totals_cost(t);
	t->spent.fault_counters = 0;
	labeler_free(g_steal_pointer(&t->labeler));
	stalls_free(g_steal_pointer(&t->stalls));
	switches_free(g_steal_pointer(&t->switches));
}

void totals_tend(struct totals *t)
{
	if (t->switches)
		switches_introduce(t->switches, labeler_learn, t->labeler);
}

/* An account gets the labels that a sample of it would, but for the thread. */
static bool find_labels(struct charge *c, const struct account_key *key)
{
	struct sample_record like = { .membership = key->id,
				      .flags = key->flags,
				      .pid = key->pid,
				      .visible_tid = key->pid,
				      .started_ns = key->started_ns,
				      .start_stack = key->start_stack };
	struct process *p = key->pid ? processes_find(c->processes, key->pid) : NULL;

	memcpy(like.thread_name, key->command, sizeof(like.thread_name));
	g_ptr_array_set_size(c->labels, 0);
	if (p && strncmp(p->command, key->command, sizeof(key->command)) != 0)
		p = NULL;
	if (!labeler_describe(c->totals->labeler, &like, p, "", c->labels))
		return false;
	for (guint i = 0; i < c->labels->len; i += 2)
		if (strcmp(c->labels->pdata[i], "thread") == 0)
			g_ptr_array_remove_range(c->labels, i, 2);
	return true;
}

static int64_t worse(int64_t a, int64_t b)
{
	return a < 0 || b < 0 ? STALL_UNKNOWN : MAX(a, b);
}

static void add_account(void *charge, const struct account_key *key,
			const struct perf_count *counts)
{
	struct charge *c = charge;
	guint n = c->totals->slate->events->len;
	char *const *paths = labeler_cgroups(c->totals->labeler, key->id);

	if (!paths) {
		c->unbooked_ns += counts[SLATE_CLOCK].value;
		return;
	}
	if (!find_labels(c, key))
		return;

	struct stall stall = stalls_of(c->totals->stalls, paths);
	uint32_t set = builder_add_labels(c->builder, c->labels);

	g_ptr_array_set_size(c->sums, (int)MAX(c->sums->len, set + 1));
	if (!c->sums->pdata[set])
		c->sums->pdata[set] = g_malloc0(sizeof(struct service_sum) + n * sizeof(*counts));

	struct service_sum *sum = c->sums->pdata[set];

	sum->stall = (struct stall){ worse(sum->stall.throttled_ns, stall.throttled_ns),
				     worse(sum->stall.pressure_ns, stall.pressure_ns) };
	for (guint i = 0; i < n; i++)
		perf_count_add(&sum->counts[i], counts[i]);
}

static void add_rows(const struct slate *slate, uint32_t set, const struct service_sum *sum,
		     GArray *rows)
{
	const int64_t stalls[] = { sum->stall.throttled_ns, sum->stall.pressure_ns };
	uint64_t cpu_ns = sum->counts[SLATE_CLOCK].value;
	uint32_t name = 0;

	for (guint i = 0; i < slate->events->len; i++) {
		const struct perf_count *c = &sum->counts[i];

		if (!slate_at(slate, i)->reason)
			g_array_append_vals(rows,
					    &(struct batch_total){ set, name++, c->value,
								   c->enabled_ns - c->running_ns },
					    1);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(stalls); i++)
		g_array_append_vals(rows,
				    &(struct batch_total){ set, name++, (uint64_t)MAX(stalls[i], 0),
							   stalls[i] < 0 ? cpu_ns : 0 },
				    1);
}

void totals_charge(struct totals *t, struct processes *processes, struct builder *builder,
		   struct batch *b)
{
	g_autoptr(GPtrArray) labels = g_ptr_array_new();
	g_autoptr(GPtrArray) sums = g_ptr_array_new_with_free_func(g_free);
	struct charge c = { t, processes, builder, labels, sums };

	if (!t->switches)
		return;
	switches_flush(t->switches);
	totals_tend(t);
	stalls_lap(t->stalls);
	switches_drain(t->switches, add_account, &c);
	labeler_tidy(t->labeler);
	ARRAY_EACH(const struct slate_event, e, t->slate->events) {
		if (!e->reason)
			g_ptr_array_add(b->totals.names, (void *)batch_text(b, e->name));
	}
	g_ptr_array_add(b->totals.names, TOTAL_THROTTLED);
	g_ptr_array_add(b->totals.names, TOTAL_PRESSURE);
	for (guint set = 0; set < sums->len; set++)
		if (sums->pdata[set])
			add_rows(t->slate, set, sums->pdata[set], b->totals.rows);

	uint64_t unbooked_ns = switches_usage(t->switches).unbooked_ns;

	c.unbooked_ns += unbooked_ns - t->unbooked_ns;
	t->unbooked_ns = unbooked_ns;
	batch_add_loss(b, "totals_unbooked_us", (c.unbooked_ns + US - 1) / US, false);
	b->totals.shortfall = c.unbooked_ns ? SHORTFALL : "";
	b->totals.steal_ns = stalls_steal(t->stalls).stolen_ns;
	b->totals.wanted_ns = stalls_steal(t->stalls).wanted_ns;
}

struct totals_cost totals_cost(const struct totals *t)
{
	struct totals_cost cost = t->spent;

	if (!t->switches)
		return cost;

	struct counting_usage usage = switches_usage(t->switches);

	cost.switches += usage.switches;
	cost.time_ns += usage.spent_ns + CALL_NS * usage.switches;
	ARRAY_EACH(const struct slate_event, e, t->slate->events)
		cost.fault_counters += slate_event_on(e, 0) && event_counts_faults(e->by_type);
	return cost;
}

uint64_t totals_map_bytes(const struct totals *t)
{
	return t->switches ? switches_map_bytes(t->switches) : 0;
}

void totals_free(struct totals *t)
{
	if (!t)
		return;
	totals_switch(t, false);
	slate_free(t->slate);
	g_free(t);
}
