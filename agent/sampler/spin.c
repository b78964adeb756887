#include "agent/sampler/spin.h"

#include <math.h>
#include <string.h>

#include "agent/pmu/perf.h"
#include "base/clock.h"
#include "bpf/sampler.skel.h"

#define WINDOWS_PER_SPIN 10
#define PERIOD_OVER_WINDOW 3
#define STEP_READS 64
/* What a cycle may take, since that is among the things being measured. */
#define FASTEST_CYCLE_NS 0.16
#define SLOWEST_CYCLE_NS 2.0
/* Two interrupts to a period, and room to spare. */
#define PERIOD_OVER_LIMIT 4
/* A lent trigger keeps its pace if the agent is stopped meanwhile, so that must be bearable. */
#define LEAST_PERIOD_NS (200 * US)

/* How long one turn of the spin takes, undisturbed. */
static int64_t clock_step_ns(void)
{
	int64_t least = INT64_MAX;

	for (int round = 0; round < 4; round++) {
		int64_t start = monotonic_ns(), end = start;

		for (int i = 0; i < STEP_READS; i++)
			end = monotonic_ns();
		least = MIN(least, (end - start) / STEP_READS);
	}
	return least;
}

static void watch(struct sampler_bpf *bpf, int64_t step_ns, int64_t period_ns, struct spin *out)
{
	int64_t least_gap_ns = 3 * step_ns + 200;
	/* Counts only the time that this thread ran. */
	int64_t left_ns = period_ns * 2 * WINDOWS_PER_SPIN;

	bpf->bss->calibration_count = 0;
	for (int64_t last_ns = monotonic_ns(), now_ns, turn = 0; left_ns > 0;
	     last_ns = now_ns, turn++) {
		/* Read before the clock, so that the last window's gap is seen. */
		bool done = bpf->bss->calibration_count >= WINDOWS_PER_SPIN;

		now_ns = monotonic_ns();
		left_ns -= MIN(now_ns - last_ns, period_ns);
		if (now_ns - last_ns > least_gap_ns && out->n_gaps < SPIN_MAX_GAPS)
			out->gaps[out->n_gaps++] =
				(struct gap){ last_ns + step_ns / 2, now_ns - step_ns / 2, turn };
		if (done)
			break;
	}
	out->n_windows = bpf->bss->calibration_count;
	memcpy(out->windows, bpf->bss->calibration_windows, sizeof(out->windows));
}

static struct cadence cadence_for(const struct kind *k, int64_t window)
{
	double known_ns = kind_probe(k)->ns_per_unit;
	double unit_ns = !k->by_cycles ? 1 : known_ns > 0 ? known_ns : FASTEST_CYCLE_NS;
	/* Calibration runs much faster than sampling, and must not be throttled for it. */
	double least_ns = CLAMP(PERIOD_OVER_LIMIT * (double)SECOND / perf_max_sample_rate(),
				LEAST_PERIOD_NS, 10 * MS);

	return (struct cadence){ MAX(PERIOD_OVER_WINDOW * window, llround(least_ns / unit_ns)),
				 window, unit_ns };
}

int spin_under_windows(struct station *s, guint group, int64_t window, struct spin *out,
		       struct error *err)
{
	struct sampler_bpf *bpf = s->programs->bpf;
	AUTO_TRIGGER struct trigger timers = TRIGGER_CLOSED;
	struct cadence c = cadence_for(s->kind, window);
	int64_t step_ns = clock_step_ns();

	*out = (struct spin){ .asked = window, .by_cycles = s->kind->by_cycles };
	for (guint i = 0; i < kind_group(s->kind, group)->len; i++)
		if (((const struct event *)kind_group(s->kind, group)->pdata[i])->type ==
		    PERF_TYPE_SOFTWARE)
			out->clocks |= 1U << i;
	if (out->by_cycles) {
		/* A second trigger would need counters that the groups have been promised. */
		if (station_lend(s, group, c))
			watch(bpf, step_ns, llround((double)c.period * SLOWEST_CYCLE_NS), out);
		return 0;
	}
	station_count(s, group);

	int rc = trigger_open(&timers, ENGINE_TIMER, TRIGGER_THIS_THREAD,
			      bpf_program__fd(bpf->progs.calibration_open),
			      bpf_program__fd(bpf->progs.calibration_close), err);
	if (rc == 0 && trigger_arm(&timers, c) == ARMED)
		watch(bpf, step_ns, c.period, out);
	return rc;
}
