#include "agent/sampler/calibrate.h"

#include <math.h>
#include <sched.h>

#include "agent/pmu/cpus.h"
#include "agent/sampler/spin.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"

#define START_CALIBRATIONS 4
#define START_FAILURES 15
#define FAILURES_BEFORE_LONGER 3
/* Long enough to tell its two interrupts apart before anything is known of them. */
#define FIRST_CYCLES 100000
#define LEAST_CALIBRATION_CYCLES 20000
#define REFERENCE_OVER_WINDOW 4
#define MOST_DOUBLINGS 6

static int explain_failure(const struct calibration *c, uint64_t throttles, struct error *err)
{
	const struct kind *k = c->kind;
	const char *cause = k->by_cycles ? "the PMU's interrupts come late or not at all"
					 : "the kernel needs high-resolution timers, and the agent "
					   "the host's own clock";

	if (c->used->state->usage.throttles > throttles)
		cause = "the kernel throttles them; raise kernel.perf_event_max_sample_rate";
	return error_set(err, -EAGAIN, "the periods do not alternate with windows of %s; %s",
			 kind_length(k, (double)k->calibration_window).text, cause);
}

/* Fails with -EAGAIN if the windows did not come as asked, which a busy moment can cause. */
static int measure(const struct calibration *c, guint group, struct error *err)
{
	struct kind *k = c->kind;
	struct group_probe *g = &k->probes[group];
	uint64_t throttles = c->used->state->usage.throttles;
	struct spin shorter, longer;
	struct probe probe;
	/* The shorter that is, the less a change of pace between the two spins can distort. */
	int rc = spin_under_windows(c->used, group, k->calibration_window / (k->by_cycles ? 4 : 2),
				    &shorter, err);

	if (rc == 0)
		rc = spin_under_windows(c->used, group, k->calibration_window, &longer, err);
	if (rc < 0)
		return rc;
	if (!probe_measure(&shorter, &longer, kind_group(k, group)->len, &probe))
		return explain_failure(c, throttles, err);
	probe_remember(&g->history, &probe);
	probe_estimate(&g->history, &g->mean, &g->error);
	return 0;
}

static double largest_probe(const struct kind *k)
{
	double most = 0;

	for (guint g = 0; g < k->schedule->groups->len; g++)
		most = fmax(most, probe_length(&k->probes[g].mean, k->by_cycles));
	return most;
}

static int measure_group(const struct calibration *c, guint group, struct error *err)
{
	struct kind *k = c->kind;

	for (int failures = 0; k->probes[group].history.total < START_CALIBRATIONS;) {
		int rc = measure(c, group, err);

		if (rc == 0) {
			/* The window shrinks again, and may need as many tries once more. */
			failures = 0;
			k->calibration_window =
				MAX(probe_default_window(largest_probe(k), k->by_cycles),
				    LEAST_CALIBRATION_CYCLES);
		} else if (rc != -EAGAIN || ++failures == START_FAILURES) {
			return error_wrap(err, rc, "measure the probe effect");
		} else if (failures % FAILURES_BEFORE_LONGER == 0) {
			k->calibration_window *= 2; /* slow interrupts run into each other */
		}
	}
	return 0;
}

/* window is without the probe effect. */
static int find_faithful(const struct calibration *c, int64_t *window, struct error *err)
{
	const struct kind *k = c->kind;
	struct spin spin, reference;

	for (int i = 0; i <= MOST_DOUBLINGS; i++) {
		int64_t tried = (*window << i) + k->on_top;

		spin_under_windows(c->used, 0, tried, &spin, err);
		spin_under_windows(c->used, 0, REFERENCE_OVER_WINDOW * tried, &reference, err);
		if (probe_is_faithful(&spin, &reference, kind_probe_length(k))) {
			*window <<= i;
			return 0;
		}
	}
	return error_set(err, -ERANGE, "no window up to %s measures a steady loop within 5%%",
			 kind_length(k, (double)(*window << MOST_DOUBLINGS)).text);
}

/* A pair cannot come closer than it takes to stop, which may be more than the probe effect. */
static int prove_window(const struct calibration *c, int64_t window, struct error *err)
{
	struct spin spin;

	for (int i = 0; i < START_FAILURES; i++)
		if (spin_under_windows(c->used, 0, window + c->kind->on_top, &spin, err) == 0 &&
		    probe_keeps_length(&spin))
			return 0;
	return error_set(
		err, -ERANGE,
		"windows of %s do not come out that long on this host; use a longer --window",
		kind_length(c->kind, (double)window).text);
}

static int64_t longest_window(const struct calibration *c)
{
	bool is_module = c->used->trigger.engine == ENGINE_MODULE;
	double ns = (is_module ? MODULE_MAX_DUTY : SETTINGS_MAX_DUTY) * SECOND / c->settings->rate;

	return (int64_t)ceil(ns / kind_probe(c->kind)->ns_per_unit) - c->kind->on_top;
}

static int choose_window(const struct calibration *c, struct error *err)
{
	const struct settings *s = c->settings;
	struct kind *k = c->kind;
	double probe = largest_probe(k);
	int64_t asked =
		s->window_cycles + llround((double)s->window_ns / kind_probe(k)->ns_per_unit);
	int64_t window = asked ? asked : probe_default_window(probe, k->by_cycles);

	/* So that a window can be as short as the interrupts are, which counts of user mode allow.
	 */
	k->on_top = k->by_cycles ? llround(probe) : 0;
	if (!asked && k->by_cycles && find_faithful(c, &window, err) < 0)
		return -ERANGE;
	if (asked > longest_window(c))
		return error_set(
			err, -ERANGE,
			"a window of %s does not fit %g times a second; lower the rate, or "
			"use a window of at most %s",
			kind_length(k, (double)asked).text, s->rate,
			kind_length(k, (double)longest_window(c)).text);
	window = MIN(window, longest_window(c));
	if (window + k->on_top <= window_min_length(window + k->on_top, probe))
		return error_set(
			err, -ERANGE,
			"this host's interrupts take %s in each window, which is too much for "
			"one of %s; %s",
			kind_length(k, probe).text, kind_length(k, (double)window).text,
			asked ? "use a longer --window" : "use a lower --rate");
	if (asked && k->by_cycles && prove_window(c, window, err) < 0)
		return -ERANGE;
	k->window = window + k->on_top;
	return 0;
}

static int first(struct calibration *c, struct error *err)
{
	struct kind *k = c->kind;
	int rc = 0;

	k->calibration_window = k->by_cycles ? FIRST_CYCLES : probe_default_window(0, false);
	for (guint g = 0; rc == 0 && g < k->schedule->groups->len; g++)
		rc = measure_group(c, g, err);
	return rc < 0 ? rc : choose_window(c, err);
}

static int again(struct calibration *c, struct error *err)
{
	struct kind *k = c->kind;

	k->last_calibrated = (k->last_calibrated + 1) % k->schedule->groups->len;
	return measure(c, k->last_calibrated, err);
}

static struct station *station_at(const struct calibration *c, int cpu)
{
	struct station *s =
		cpu >= 0 && (guint)cpu < c->stations->len ? c->stations->pdata[cpu] : NULL;

	return s && s->kind == c->kind ? s : NULL;
}

/* To whichever CPU of the kind the scheduler likes. */
static bool move_to_kind(const struct calibration *c)
{
	g_autoptr(GArray) cpus = ARRAY_OF(int);

	for (int cpu = 0; (guint)cpu < c->stations->len; cpu++)
		if (station_at(c, cpu))
			g_array_append_val(cpus, cpu);
	return cpus_confine((const int *)(void *)cpus->data, cpus->len);
}

struct visit {
	struct calibration *c;
	int (*work)(struct calibration *c, struct error *err);
	struct error *err;
	int rc;
};

/* It stays where it is if it can: a real-time task on another CPU might never let it run. */
static void *run_visit(void *data)
{
	struct visit *v = data;
	struct station *here = station_at(v->c, sched_getcpu());

	if (!here && move_to_kind(v->c))
		here = station_at(v->c, sched_getcpu());
	if (!here || !cpus_confine(&here->cpu, 1)) {
		v->rc = error_set(v->err, -EXDEV,
				  "the agent's cpuset has no core of the kind %s to calibrate on",
				  v->c->kind->type->pmu);
		return NULL;
	}
	v->c->used = here;
	v->rc = v->work(v->c, v->err);
	return NULL;
}

/* On a thread of its own, since an affinity cannot be unset, and a command would inherit it. */
static int visit(struct visit v)
{
	g_autoptr(GError) why = NULL;
	GThread *thread = g_thread_try_new("calibration", run_visit, &v, &why);

	if (!thread)
		return error_set(v.err, -EAGAIN, "calibrate: %s", why->message);
	g_thread_join(thread);
	return v.rc;
}

int calibrate_first(struct calibration *c, struct error *err)
{
	return visit((struct visit){ c, first, err });
}

void calibrate_again(struct calibration *c)
{
	struct error unused;

	visit((struct visit){ c, again, &unused });
}
