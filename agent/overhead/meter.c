#include "agent/overhead/meter.h"

#include "base/clock.h"

struct meter {
	const struct sampler *sampler;
	const GArray *cpus;
	struct cpu_usage *charged; /* by index in cpus */
	int64_t charged_agent_ns;
	int64_t startup_ns;
};

struct meter *meter_new(const struct sampler *sampler, const GArray *cpus)
{
	struct meter *m = g_new(struct meter, 1);

	*m = (struct meter){ sampler, cpus, g_new0(struct cpu_usage, cpus->len), 0,
			     clock_ns(CLOCK_PROCESS_CPUTIME_ID) };
	return m;
}

/* The kernel books interrupts to whoever they hit, so their time comes from calibration. */
static int64_t charge_sampling(struct meter *m, struct batch *b)
{
	double pair_ns = sampler_info(m->sampler)->probe.pair_ns;
	uint64_t total_ns = 0, lost = 0;

	for (guint i = 0; i < m->cpus->len; i++) {
		int cpu = g_array_index(m->cpus, int, i);
		struct cpu_usage now = sampler_usage(m->sampler, cpu), *before = &m->charged[i];
		uint64_t pairs = now.pairs - before->pairs;
		uint64_t time_ns =
			(uint64_t)((double)pairs * pair_ns) + now.capture_ns - before->capture_ns;
		struct batch_overhead record = { "sampling", cpu, 2 * pairs, time_ns, false };

		g_array_append_val(b->overhead, record);
		total_ns += time_ns;
		lost += now.lost - before->lost;
		*before = now;
	}
	batch_add_loss(b, "ring_full", lost, true);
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
