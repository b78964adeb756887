#include "agent/overhead/meter.h"

#include "agent/pmu/cpus.h"
#include "base/clock.h"

/* An overflow of the kernel's own events that is not picked; see docs/figures.md. */
#define CALL_NS 60

struct meter {
	const struct sampler *sampler;
	struct cpu_usage *charged; /* by CPU */
	uint64_t charged_unsampled;
	int64_t charged_agent_ns;
	int64_t startup_ns;
};

struct meter *meter_new(const struct sampler *sampler)
{
	struct meter *m = g_new(struct meter, 1);
	size_t n = sampler_info(sampler)->cpu_limit;
	double unused;

	*m = (struct meter){ sampler, g_new(struct cpu_usage, n),
			     .startup_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) };
	for (size_t cpu = 0; cpu < n; cpu++)
		m->charged[cpu] = sampler_usage(sampler, (int)cpu, &unused);
	return m;
}

/* The kernel books interrupts to whoever they hit, so their time comes from calibration. */
static int64_t charge_sampling(struct meter *m, struct batch *b)
{
	const struct sampler_info *info = sampler_info(m->sampler);
	uint64_t total_ns = 0, lost = 0, events_lost = 0, throttles = 0;

	for (int cpu = 0; (size_t)cpu < info->cpu_limit; cpu++) {
		double pair_ns;
		struct cpu_usage now = sampler_usage(m->sampler, cpu, &pair_ns),
				 *before = &m->charged[cpu];
		uint64_t interrupts =
			2 * (now.closes - before->closes) + now.interrupts - before->interrupts;
		uint64_t time_ns = (uint64_t)((double)interrupts * pair_ns / 2) +
				   CALL_NS * (now.calls - before->calls) + now.capture_ns -
				   before->capture_ns;
		struct batch_overhead record = { "sampling", cpu, interrupts, time_ns, false };

		if (time_ns || cpus_include(info->cpus, cpu))
			g_array_append_val(b->overhead, record);
		total_ns += time_ns;
		lost += now.lost - before->lost;
		events_lost += now.events_lost - before->events_lost;
		throttles += now.throttles - before->throttles;
		*before = now;
	}
	batch_add_loss(b, "ring_full", lost, true);
	batch_add_loss(b, "event_samples", events_lost, false);
	batch_add_loss(b, "throttled", throttles, false);
	batch_add_loss(b, "cpu_unsampled", info->unsampled - m->charged_unsampled, false);
	batch_add_loss(b, "unfinished_periods", info->unfinished, false);
	m->charged_unsampled = info->unsampled;
	return (int64_t)total_ns;
}

int64_t meter_charge(struct meter *m, struct batch *b)
{
	int64_t agent_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - m->charged_agent_ns;
	int64_t steady_ns = charge_sampling(m, b) + agent_ns - m->startup_ns;
	struct batch_overhead record = { "agent", -1, 1, (uint64_t)agent_ns, true };

	g_array_append_val(b->overhead, record);
	m->charged_agent_ns += agent_ns;
	m->startup_ns = 0;
	return steady_ns;
}

void meter_free(struct meter *m)
{
	if (!m)
		return;
	g_free(m->charged);
	g_free(m);
}
