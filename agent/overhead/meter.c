#include "agent/overhead/meter.h"

#include "agent/overhead/gauges.h"
#include "agent/overhead/laps.h"
#include "agent/pmu/cpus.h"
#include "base/clock.h"

/* The kernel's work that no clock of ours can see. bench/overhead measures these. */
#define CALL_NS 200    /* an overflow of its own events that is not picked */
#define COUNTED_NS 40  /* a page fault, for each counter of those */
#define RECORD_NS 2400 /* a record of a fork, exec, mapping or exit */

/* The kernel takes long to add up its faults. */
#define BETWEEN_LOOKS_NS (4 * SECOND)

static const struct {
	const char *kind, *stage;
} stage_names[STAGES] = {
	[STAGE_DRAIN] = { "agent", "drain" },    [STAGE_UNWIND] = { "agent", "unwind" },
	[STAGE_NAMES] = { "agent", "names" },    [STAGE_ENCODE] = { "agent", "encode" },
	[STAGE_UPLOAD] = { "agent", "upload" },  [STAGE_ROTATION] = { "rotation" },
	[STAGE_CALIBRATION] = { "calibration" }, [STAGE_TOTALS] = { "counting" },
};

/* Like the laps, it is the process's: new settings bring a new meter. */
static struct laps charged;

struct meter {
	const struct sampler *sampler;
	const struct totals *totals;
	/* As of the last batch. */
	struct cpu_usage *usage; /* by CPU */
	struct laps judged;
	uint64_t unsampled, faults, forks, switches;
	struct totals_cost billed;

	uint64_t *records;   /* by CPU, since then */
	uint64_t new_faults; /* likewise, as of looked_ns into the batch */
	int64_t looked_ns;
};

struct meter *meter_new(const struct sampler *sampler, const struct totals *totals)
{
	struct meter *m = g_new(struct meter, 1);
	size_t n = sampler_info(sampler)->cpu_limit;

	*m = (struct meter){ sampler,
			     totals,
			     g_new(struct cpu_usage, n),
			     .judged = laps_totals(),
			     .faults = gauge_faults(),
			     .forks = gauge_forks(),
			     .switches = totals ? gauge_switches() : 0,
			     .records = g_new0(uint64_t, n) };
	for (size_t cpu = 0; cpu < n; cpu++)
		m->usage[cpu] = sampler_usage(sampler, (int)cpu);
	return m;
}

void meter_add_records(struct meter *m, const uint32_t *records)
{
	for (size_t cpu = 0; cpu < sampler_info(m->sampler)->cpu_limit; cpu++)
		m->records[cpu] += records[cpu];
}

/* b may be NULL. Returns the seconds. */
static double bill(struct batch *b, struct batch_overhead record)
{
	if (b)
		g_array_append_val(b->overhead, record);
	return (double)record.time_ns / SECOND;
}

/* The kernel books all this to whoever it hits, so it can only be estimated. */
static void bill_cpu(const struct meter *m, int cpu, struct batch *b, struct costs *c)
{
	struct cpu_usage now = sampler_usage(m->sampler, cpu);
	const struct cpu_usage *before = &m->usage[cpu];
	uint64_t interrupts =
		2 * (now.closes - before->closes) + now.interrupts - before->interrupts;
	uint64_t time_ns = (uint64_t)sampler_interrupts_ns(m->sampler, cpu, before, &now) +
			   CALL_NS * (now.calls - before->calls) + now.capture_ns -
			   before->capture_ns;

	if (time_ns || (b && cpus_include(sampler_info(m->sampler)->cpus, cpu)))
		c->by_rate +=
			bill(b, (struct batch_overhead){ "sampling", cpu, interrupts, time_ns });
	if (m->records[cpu])
		c->features[FEATURE_TRACKING] +=
			bill(b, (struct batch_overhead){ "tracking", cpu, m->records[cpu],
							 RECORD_NS * m->records[cpu] });
}

static void bill_stages(const struct meter *m, const struct laps *now, struct batch *b,
			struct costs *c)
{
	double records = 0,
	       samples = (double)(now->counts[STAGE_UNWIND] - m->judged.counts[STAGE_UNWIND]);

	for (size_t cpu = 0; cpu < sampler_info(m->sampler)->cpu_limit; cpu++)
		records += (double)m->records[cpu];
	for (enum stage s = 0; s < STAGES; s++) {
		double seconds = (double)MAX(now->ns[s] - m->judged.ns[s], 0) / SECOND;
		double for_tracking =
			s == STAGE_DRAIN ? seconds * records / (records + samples + 1) : 0;

		c->features[FEATURE_TRACKING] += for_tracking;
		*(s == STAGE_NAMES    ? &c->names
		  : s == STAGE_TOTALS ? &c->features[FEATURE_TOTALS]
				      : &c->by_rate) += seconds - for_tracking;
		if (s == STAGE_TOTALS && !m->totals)
			continue;
		bill(b, (struct batch_overhead){ stage_names[s].kind, -1,
						 now->counts[s] - charged.counts[s],
						 (uint64_t)MAX(now->ns[s] - charged.ns[s], 0), true,
						 stage_names[s].stage });
	}
}

/* Returns the seconds. */
static double bill_totals(const struct meter *m, struct batch *b)
{
	struct totals_cost now = totals_cost(m->totals);

	return bill(b, (struct batch_overhead){ "counting", -1, now.switches - m->billed.switches,
						now.time_ns - m->billed.time_ns +
							COUNTED_NS * m->new_faults *
								now.fault_counters });
}

static struct costs add_up(const struct meter *m, int64_t duration_ns, const bool *shed,
			   const struct laps *now, struct batch *b)
{
	struct costs c = { .seconds = (double)duration_ns / SECOND };
	uint64_t counted =
		m->new_faults * (sampler_info(m->sampler)->fault_counters - shed[FEATURE_COUNTING]);

	for (int cpu = 0; (size_t)cpu < sampler_info(m->sampler)->cpu_limit; cpu++)
		bill_cpu(m, cpu, b, &c);
	bill_stages(m, now, b, &c);
	/* Counters that the user named are never shed, so the rate has to make room for them. */
	*(shed[FEATURE_COUNTING] ? &c.by_rate : &c.features[FEATURE_COUNTING]) +=
		bill(b, (struct batch_overhead){ "counting", -1, counted, COUNTED_NS * counted });
	if (m->totals)
		c.features[FEATURE_TOTALS] += bill_totals(m, b);
	return c;
}

struct costs meter_peek(struct meter *m, int64_t duration_ns, const bool *shed)
{
	struct laps now = laps_totals();

	if (duration_ns >= m->looked_ns + BETWEEN_LOOKS_NS) {
		m->looked_ns = duration_ns;
		m->new_faults = gauge_faults() - m->faults;
	}
	return add_up(m, duration_ns, shed, &now, NULL);
}

static void settle_cpus(struct meter *m, struct batch *b)
{
	const struct sampler_info *info = sampler_info(m->sampler);
	uint64_t lost = 0, events_lost = 0, throttles = 0;

	for (int cpu = 0; (size_t)cpu < info->cpu_limit; cpu++) {
		struct cpu_usage now = sampler_usage(m->sampler, cpu);

		lost += now.lost - m->usage[cpu].lost;
		events_lost += now.events_lost - m->usage[cpu].events_lost;
		throttles += now.throttles - m->usage[cpu].throttles;
		m->usage[cpu] = now;
		m->records[cpu] = 0;
	}
	batch_add_loss(b, "ring_full", lost, true);
	batch_add_loss(b, "event_samples", events_lost, false);
	batch_add_loss(b, "throttled", throttles, false);
	batch_add_loss(b, "cpu_unsampled", info->unsampled - m->unsampled, false);
	batch_add_loss(b, "unfinished_periods", info->unfinished, false);
	m->unsampled = info->unsampled;
}

struct costs meter_charge(struct meter *m, struct batch *b, const bool *shed)
{
	struct laps now = laps_totals();
	uint64_t forks = gauge_forks() - m->forks;

	m->new_faults = gauge_faults() - m->faults;

	struct costs c = add_up(m, b->duration_ns, shed, &now, b);
	c.activity[FEATURE_COUNTING] = (double)m->new_faults;
	c.activity[FEATURE_TRACKING] = (double)forks;
	if (m->totals) {
		uint64_t switches = gauge_switches();

		c.activity[FEATURE_TOTALS] = (double)(switches - m->switches);
		m->switches = switches;
		m->billed = totals_cost(m->totals);
	}
	m->faults += m->new_faults;
	m->new_faults = m->looked_ns = 0;
	m->forks += forks;
	charged = m->judged = now;
	settle_cpus(m, b);
	return c;
}

void meter_free(struct meter *m)
{
	if (!m)
		return;
	g_free(m->usage);
	g_free(m->records);
	g_free(m);
}
