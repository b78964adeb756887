#include "agent/sampler/sampler.h"

#include <math.h>

#include "agent/sampler/calibrate.h"
#include "agent/sampler/jitter.h"
#include "agent/sampler/pair.h"
#include "agent/sampler/programs.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "bpf/sampler.skel.h"

/* Re-arming restarts the period, so at low rates it must wait, or nothing would ever fire. */
#define PERIODS_BETWEEN_ARMS 8
/* Calibration then costs a fixed, small part of what sampling does, at any rate. */
#define PERIODS_BETWEEN_CALIBRATIONS 400
#define START_CALIBRATIONS 4
#define START_FAILURES 15
#define FAILURES_BEFORE_LONGER 3

#define RING_SECONDS 4
#define TYPICAL_RECORD_BYTES 400
#define MIN_RING_BYTES (256 << 10)
#define MAX_RING_BYTES (32 << 20)

_Static_assert(SETTINGS_MAX_EVENTS <= WINDOW_MAX_COUNTERS, "a window holds every event");

struct cpu_timers {
	int cpu;
	struct pair pair;
	int64_t next_arm_ns;
	struct jitter jitter;
};

struct sampler {
	struct sampler_opts opts;
	struct sampler_info info;
	struct programs programs;
	struct ring_buffer *ring;
	GArray *timers; /* struct cpu_timers */
	struct probe_history history;
	int64_t calibration_window_ns;
	int64_t next_calibration_ns;
};

static int on_record(void *ctx, void *data, size_t len)
{
	const struct sampler *s = ctx;
	const struct sample_record *r = data;

	if (len >= sizeof(*r) &&
	    len >= sizeof(*r) + ((size_t)r->kernel_frames + r->user_frames) * sizeof(r->frames[0]))
		s->opts.on_sample(s->opts.ctx, r, len);
	return 0;
}

static uint32_t ring_bytes(const struct sampler_opts *opts)
{
	double needed =
		opts->settings->rate * opts->cpus->len * RING_SECONDS * TYPICAL_RECORD_BYTES;

	return (uint32_t)CLAMP(exp2(ceil(log2(needed))), MIN_RING_BYTES, MAX_RING_BYTES);
}

static int check_named_events(const struct sampler *s, struct error *err)
{
	const GPtrArray *named = s->opts.settings->events;

	for (guint i = 0; i < named->len; i++) {
		const char *name = ((const struct event *)named->pdata[i])->name;
		const char *reason = counters_why_not(s->programs.counters, name);

		if (reason)
			return error_set(err, -ENOTSUP,
					 "cannot count %s: %s; leave it out, or see saccade doctor",
					 name, reason);
	}
	return 0;
}

static void publish_probe(struct sampler *s)
{
	probe_estimate(&s->history, &s->info.probe, &s->info.probe_error);
	s->programs.bpf->bss->min_length_ns =
		(uint64_t)window_min_length(s->info.window_ns, s->info.probe.time_ns);
	s->programs.bpf->bss->max_length_ns =
		(uint64_t)window_max_length(s->info.window_ns, s->info.probe.time_ns);
}

static int first_calibration(struct sampler *s, struct error *err)
{
	s->calibration_window_ns = probe_default_window(0);
	for (int failures = 0; s->history.total < START_CALIBRATIONS;) {
		struct probe probe;
		int rc = calibrate(s->programs.bpf, s->calibration_window_ns, &probe, err);

		if (rc == 0) {
			probe_remember(&s->history, &probe);
			s->calibration_window_ns = probe_default_window(probe.time_ns);
		} else if (rc != -EAGAIN || ++failures == START_FAILURES) {
			return error_wrap(err, rc, "measure the probe effect");
		} else if (failures % FAILURES_BEFORE_LONGER == 0) {
			/* Where interrupts are slow, the two run into each other. */
			s->calibration_window_ns *= 2;
		}
	}
	probe_estimate(&s->history, &s->info.probe, &s->info.probe_error);
	return 0;
}

static int choose_window(struct sampler *s, struct error *err)
{
	const struct settings *settings = s->opts.settings;
	double probe_ns = s->info.probe.time_ns;
	int64_t longest_ns = (int64_t)(SETTINGS_MAX_DUTY * SECOND / settings->rate);

	s->info.window_ns = settings->window_ns ? settings->window_ns
						: MIN(probe_default_window(probe_ns), longest_ns);
	if (s->info.window_ns <= window_min_length(s->info.window_ns, probe_ns))
		return error_set(err, -ERANGE,
				 "this host's interrupts take %s of each window, which leaves too "
				 "little of %s; %s",
				 format_duration(probe_ns).text,
				 format_duration((double)s->info.window_ns).text,
				 settings->window_ns ? "use a longer --window"
						     : "use a lower --rate");
	publish_probe(s);
	return 0;
}

static int open_timers(struct sampler *s, struct error *err)
{
	const struct sampler_bpf *bpf = s->programs.bpf;

	ARRAY_EACH(const int, cpu, s->opts.cpus) {
		struct cpu_timers t = { *cpu, PAIR_CLOSED, 0 };
		int rc = pair_open(&t.pair, *cpu, bpf_program__fd(bpf->progs.sample_open),
				   bpf_program__fd(bpf->progs.sample_close), err);

		g_array_append_val(s->timers, t);
		if (rc < 0)
			return rc;
	}
	s->ring = ring_buffer__new(bpf_map__fd(bpf->maps.samples), on_record, s, NULL);
	return s->ring ? 0 : error_sys(err, "map the buffer of samples");
}

int sampler_open(const struct sampler_opts *opts, struct sampler **out, struct error *err)
{
	g_autoptr(Sampler) s = g_new0(struct sampler, 1);
	g_autoptr(GPtrArray) events = settings_wanted_events(opts->settings);
	struct programs_opts load = { events, opts->cpus, opts->follow_some, ring_bytes(opts) };

	s->opts = *opts;
	s->timers = ARRAY_OF(struct cpu_timers);

	int rc = programs_load(&s->programs, &load, err);
	if (rc == 0)
		rc = check_named_events(s, err);
	if (rc == 0)
		rc = first_calibration(s, err);
	if (rc == 0)
		rc = choose_window(s, err);
	if (rc == 0)
		rc = open_timers(s, err);
	if (rc < 0)
		return rc;
	s->info.counters = s->programs.counters;
	s->info.plain_reads = s->programs.plain_reads;
	*out = g_steal_pointer(&s);
	return 0;
}

const struct sampler_info *sampler_info(const struct sampler *s)
{
	return &s->info;
}

void sampler_follow(struct sampler *s, uint32_t pid, enum follow how)
{
	if (pid < FOLLOW_PIDS)
		s->programs.followed[pid] = how;
}

static int64_t periods_from_now(const struct sampler *s, double periods)
{
	return monotonic_ns() + (int64_t)(periods * SECOND / s->info.rate);
}

static void arm(struct sampler *s, struct cpu_timers *t)
{
	volatile struct cpu_state *state = &s->programs.cpus[t->cpu];
	int64_t period_ns = jitter_next_period(&t->jitter, s->info.rate, g_random_double());
	bool exact = pair_arm(&t->pair, period_ns, s->info.window_ns);

	state->period_ns = (uint64_t)period_ns;
	state->arms++;
	/* After a miss, samples still count, and their windows are judged by length as always. */
	t->next_arm_ns = periods_from_now(s, exact ? PERIODS_BETWEEN_ARMS : 2);
}

void sampler_set_rate(struct sampler *s, double rate)
{
	s->info.rate = rate;
	s->next_calibration_ns = periods_from_now(s, PERIODS_BETWEEN_CALIBRATIONS);
	ARRAY_EACH(struct cpu_timers, t, s->timers)
		arm(s, t);
}

void sampler_maintain(struct sampler *s)
{
	int64_t now_ns = monotonic_ns();
	struct probe probe;
	struct error err;

	ARRAY_EACH(struct cpu_timers, t, s->timers) {
		if (now_ns >= t->next_arm_ns)
			arm(s, t);
	}
	if (now_ns < s->next_calibration_ns)
		return;
	s->next_calibration_ns = periods_from_now(s, PERIODS_BETWEEN_CALIBRATIONS);
	/* A failed attempt leaves the earlier measurements in force. */
	if (calibrate(s->programs.bpf, s->calibration_window_ns, &probe, &err) == 0) {
		probe_remember(&s->history, &probe);
		publish_probe(s);
	}
}

void sampler_stop(struct sampler *s)
{
	ARRAY_EACH(struct cpu_timers, t, s->timers)
		pair_close(&t->pair);
	g_array_set_size(s->timers, 0);
}

int sampler_fd(const struct sampler *s)
{
	return bpf_map__fd(s->programs.bpf->maps.samples);
}

void sampler_drain(struct sampler *s)
{
	ring_buffer__consume(s->ring);
}

struct cpu_usage sampler_usage(const struct sampler *s, int cpu)
{
	const volatile struct cpu_state *state = &s->programs.cpus[cpu];

	return (struct cpu_usage){ state->closes, state->capture_ns, state->lost };
}

void sampler_free(struct sampler *s)
{
	if (!s)
		return;
	sampler_stop(s);
	g_array_unref(s->timers);
	ring_buffer__free(s->ring);
	programs_unload(&s->programs);
	g_free(s);
}
