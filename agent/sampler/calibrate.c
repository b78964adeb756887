#include "agent/sampler/calibrate.h"

#include <string.h>

#include "agent/sampler/pair.h"
#include "base/clock.h"
#include "base/units.h"
#include "bpf/sampler.skel.h"

#define WINDOWS_PER_SPIN 10
#define PERIOD_OVER_WINDOW 3
#define STEP_READS 64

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

static void spin(struct sampler_bpf *bpf, const struct pair *pair, int64_t window_ns,
		 struct spin *out)
{
	int64_t period_ns = PERIOD_OVER_WINDOW * window_ns, step_ns = clock_step_ns();
	int64_t least_gap_ns = 3 * step_ns + 200;
	/* Counts only the time that this thread ran, as the pair does. */
	int64_t left_ns = period_ns * 2 * WINDOWS_PER_SPIN;

	out->asked_ns = window_ns;
	if (!pair_arm(pair, period_ns, window_ns))
		return;
	bpf->bss->calibration_count = 0;
	for (int64_t last_ns = monotonic_ns(), now_ns; left_ns > 0; last_ns = now_ns) {
		/* Read before the clock, so that the last window's gap is seen. */
		bool done = bpf->bss->calibration_count >= WINDOWS_PER_SPIN;

		now_ns = monotonic_ns();
		left_ns -= MIN(now_ns - last_ns, period_ns);
		if (now_ns - last_ns > least_gap_ns && out->n_gaps < SPIN_MAX_GAPS)
			out->gaps[out->n_gaps++] =
				(struct gap){ last_ns + step_ns / 2, now_ns - step_ns / 2 };
		if (done)
			break;
	}
	out->n_windows = bpf->bss->calibration_count;
	memcpy(out->windows, bpf->bss->calibration_windows, sizeof(out->windows));
}

int calibrate(struct sampler_bpf *bpf, int64_t window_ns, struct probe *out, struct error *err)
{
	struct spin shorter = { 0 }, longer = { 0 };
	AUTO_PAIR struct pair pair = PAIR_CLOSED;
	int rc = pair_open(&pair, PAIR_THIS_THREAD, bpf_program__fd(bpf->progs.calibration_open),
			   bpf_program__fd(bpf->progs.calibration_close), err);

	if (rc < 0)
		return rc;
	spin(bpf, &pair, window_ns / 2, &shorter);
	spin(bpf, &pair, window_ns, &longer);
	if (!probe_measure(&shorter, &longer, bpf->rodata->n_counters, out))
		return error_set(err, -EAGAIN,
				 "the timers do not keep windows of %s; the kernel needs "
				 "high-resolution timers, and the agent the host's own clock",
				 format_duration((double)window_ns).text);
	return 0;
}
