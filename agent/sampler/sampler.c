#include "agent/sampler/sampler.h"

#include <math.h>

#include "agent/pmu/cpus.h"
#include "agent/pmu/perf.h"
#include "agent/sampler/calibrate.h"
#include "agent/sampler/ring.h"
#include "agent/sampler/roster.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/infile.h"
#include "base/log.h"
#include "bpf/sampler.skel.h"

/* Calibration then costs a fixed, small part of what sampling does, at any rate. */
#define WINDOWS_BETWEEN_CALIBRATIONS 4000
#define LEAST_PERIODS_BETWEEN_CALIBRATIONS 400
/* The kernel's limit holds for each tick, in which a window's two interrupts come together. */
#define RATE_UNDER_LIMIT 4
#define RETRY_NS (30 * SECOND)

#define TYPICAL_RECORD_BYTES (16 << 10)
#define LARGEST_RECORD_BYTES (sizeof(struct sample_record) + STACK_MAX_BYTES + 8)
#define MIN_RING_BYTES (4 << 20)
#define MAX_RING_BYTES (64 << 20)
#define MEMORY_OVER_RING 8

struct sampler {
	struct sampler_opts opts;
	struct sampler_info info;
	struct programs programs;
	struct roster roster;
	struct ring *ring;
	membership_fn *on_membership;
	void *membership_ctx;
	int64_t next_calibration_ns;
	int64_t next_retry_ns; /* for CPUs that could not be opened; 0 if there are none */
};

/* For a second's samples, within its share of the memory. */
static uint32_t ring_bytes(const struct sampler *s)
{
	const struct settings *settings = s->opts.catalog->settings;
	double needed = (settings->rate + settings_event_rate(settings)) * s->info.cpus->len *
			TYPICAL_RECORD_BYTES;
	double most = fmin((double)settings_memory(settings, s->info.cpus->len) / MEMORY_OVER_RING,
			   MAX_RING_BYTES);

	return (uint32_t)fmin(fmax(exp2(ceil(log2(needed))), MIN_RING_BYTES),
			      exp2(floor(log2(most))));
}

static void unload(struct sampler *s)
{
	roster_clear(&s->roster);
	ring_free(g_steal_pointer(&s->ring));
	programs_unload(&s->programs);
}

static guint metrics_that_fit(const struct sampler *s, enum engine engine)
{
	const struct catalog *c = s->opts.catalog;
	struct fit fit = counters_fit(g_array_index(s->info.cpus, int, 0), engine_counters(engine));
	g_autoptr(Schedule) schedule =
		schedule_make(c, core_type_of(c->types, fit.cpu), c->chosen, &fit);
	guint n = 0;

	for (guint i = 0; i < schedule->bindings->len; i++)
		n += ((const struct binding *)schedule->bindings->pdata[i])->status ==
		     METRIC_AVAILABLE;
	return n;
}

/* Better windows are not worth a metric. */
static int check_room(const struct sampler *s, enum engine engine, struct error *err)
{
	guint fitting = metrics_that_fit(s, engine);

	if (fitting < s->opts.catalog->chosen->len && fitting < metrics_that_fit(s, ENGINE_TIMER))
		return error_set(err, -ENOSPC,
				 "it would leave too few hardware counters for the metrics");
	return 0;
}

static int try_engine(struct sampler *s, enum engine engine, bool may_pass, struct error *err)
{
	struct programs_opts load = { engine, s->info.cpu_limit, s->opts.follow_some, ring_bytes(s),
				      s->opts.catalog->settings };
	int rc = engine_check(engine, g_array_index(s->info.cpus, int, 0), err);

	if (rc == 0 && may_pass)
		rc = check_room(s, engine, err);
	if (rc == 0)
		rc = programs_load(&s->programs, &load, err);
	if (rc < 0)
		return rc;
	roster_init(&s->roster, s->opts.catalog, &s->programs);
	rc = roster_open(&s->roster, s->info.cpus, NULL, err);
	if (rc == 0)
		rc = roster_check_events(&s->roster, err);
	if (rc == 0)
		rc = roster_calibrate(&s->roster, err);
	/* No engine could do better, and the other kinds of core are worth having. */
	if (rc == -EXDEV && s->roster.ready->len > 0) {
		log_warn("some CPUs will not be sampled: %s", err->text);
		rc = 0;
	}
	if (rc < 0)
		return rc;
	return ring_open(bpf_map__fd(s->programs.bpf->maps.samples), load.ring_bytes,
			 LARGEST_RECORD_BYTES, &s->ring, err);
}

static int take_engine(struct sampler *s, struct error *err)
{
	const struct settings *settings = s->opts.catalog->settings;
	enum engine last = settings->window_cycles ? ENGINE_PAIR : ENGINE_TIMER;
	int rc;

	if (settings->engine != ENGINE_AUTO) {
		rc = try_engine(s, s->info.engine = settings->engine, false, err);
		return rc < 0 ? error_wrap(err, rc, "engine %s", engine_names[settings->engine])
			      : 0;
	}
	for (s->info.engine = ENGINE_MODULE;; s->info.engine++) {
		rc = try_engine(s, s->info.engine, s->info.engine != last, err);
		if (rc == 0 || s->info.engine == last)
			break;
		s->info.passed_over[s->info.engine] = g_strdup(err->text);
		unload(s);
	}
	if (rc < 0 && settings->window_cycles)
		return error_wrap(err, rc,
				  "cannot end windows by cycles (give a time, like 100us)");
	return rc;
}

static unsigned int count_fault_counters(const struct kind *k)
{
	g_autoptr(GPtrArray) events = schedule_events(k->schedule);
	unsigned int n = 0;

	for (guint i = 0; i < events->len; i++)
		n += event_counts_faults(events->pdata[i]);
	return n;
}

int sampler_open(const struct sampler_opts *opts, struct sampler **out, struct error *err)
{
	g_autoptr(Sampler) s = g_new0(struct sampler, 1);
	g_autoptr(GArray) possible = NULL;
	int rc = cpus_read("", "possible", &possible, err);

	s->opts = *opts;
	if (rc >= 0)
		rc = cpus_read("", "online", &s->info.cpus, err);
	if (rc < 0)
		return rc;
	s->info.cpu_limit = (size_t)g_array_index(possible, int, possible->len - 1) + 1;
	rc = take_engine(s, err);
	if (rc < 0)
		return rc;
	s->info.kinds = s->roster.ready;
	s->info.plain_reads = s->programs.plain_reads;
	s->info.fault_counters = count_fault_counters(s->roster.ready->pdata[0]);
	if (opts->catalog->settings->pause) {
		roster_close(&s->roster);
		s->info.fault_counters = 0;
	}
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

static double allowed_rate(double rate)
{
	return fmin(rate, ceil(perf_max_sample_rate() / RATE_UNDER_LIMIT));
}

static void schedule_calibration(struct sampler *s)
{
	double periods = fmax((double)WINDOWS_BETWEEN_CALIBRATIONS / s->info.cpus->len,
			      LEAST_PERIODS_BETWEEN_CALIBRATIONS);

	s->next_calibration_ns =
		monotonic_ns() + (int64_t)(periods * SECOND / s->info.effective_rate);
}

void sampler_set_rate(struct sampler *s, double rate)
{
	s->info.rate = rate;
	s->info.effective_rate = allowed_rate(rate);
	if (s->info.effective_rate < rate)
		log_warn("taking %g windows a second, since the kernel would throttle %g; raise "
			 "kernel.perf_event_max_sample_rate",
			 s->info.effective_rate, rate);
	schedule_calibration(s);
	roster_each(&s->roster, station_arm, s->info.effective_rate);
}

static void follow_cpus(struct sampler *s, GArray *returned)
{
	static int fd = -1;
	g_autofree char *list = infile_value_again(&fd, "/sys/devices/system/cpu/online");
	GArray *online = NULL;
	struct error err;

	if (!list || cpus_parse(list, &online, &err) < 0)
		return;

	guint lacking = roster_lacking(&s->roster, online);
	if (!lacking || online->len != s->info.cpus->len)
		s->next_retry_ns = 0;
	g_array_unref(s->info.cpus);
	s->info.cpus = online;
	s->info.unsampled += lacking;
	if (!lacking || monotonic_ns() < s->next_retry_ns)
		return;

	int opened = roster_open(&s->roster, online, returned, &err);
	if (roster_calibrate(&s->roster, &err) < 0 || opened < 0) {
		if (!s->next_retry_ns)
			log_warn("some CPUs are not sampled: %s", err.text);
		s->next_retry_ns = monotonic_ns() + RETRY_NS;
	}
	roster_each(&s->roster, station_start, s->info.effective_rate);
}

void sampler_maintain(struct sampler *s, GArray *returned)
{
	roster_each(&s->roster, station_maintain, s->info.effective_rate);
	follow_cpus(s, returned);
}

bool sampler_needs_calibration(const struct sampler *s)
{
	return monotonic_ns() >= s->next_calibration_ns;
}

void sampler_calibrate(struct sampler *s)
{
	schedule_calibration(s);
	roster_recalibrate(&s->roster, s->info.effective_rate);
}

void sampler_repair(struct sampler *s)
{
	/* Re-arming lifts a throttle, so it must not happen at a rate that the kernel forbids. */
	if (allowed_rate(s->info.rate) != s->info.effective_rate)
		sampler_set_rate(s, s->info.rate);
	roster_each(&s->roster, station_repair, s->info.effective_rate);
}

void sampler_stop(struct sampler *s)
{
	s->info.unfinished = (uint64_t)roster_close(&s->roster);
}

int sampler_fd(const struct sampler *s)
{
	return ring_fd(s->ring);
}

void sampler_answer(const struct sampler *s)
{
	ring_answer(s->ring);
}

static bool is_sample(const struct sample_record *r, size_t len)
{
	if (len < SAMPLE_HEADER_BYTES || MAX(r->kernel_frames, r->user_frames) > SAMPLE_MAX_FRAMES)
		return false;
	if (r->flags & SAMPLE_HAS_STACK)
		return len >= sizeof(*r) + r->stack_bytes;
	return len >= SAMPLE_HEADER_BYTES +
			      ((size_t)r->kernel_frames + r->user_frames) * sizeof(r->frames[0]);
}

const struct sample_record *sampler_peek(struct sampler *s)
{
	const struct sample_record *r;
	size_t len;

	for (; (r = ring_peek(s->ring, &len)); ring_pop(s->ring)) {
		if (r->window.closed_ns && is_sample(r, len))
			break;
		if (!r->window.closed_ns && len >= MEMBERSHIP_HEADER_BYTES && s->on_membership)
			s->on_membership(s->membership_ctx, (const void *)r,
					 len - MEMBERSHIP_HEADER_BYTES);
	}
	return r;
}

void sampler_on_membership(struct sampler *s, membership_fn *fn, void *ctx)
{
	s->on_membership = fn;
	s->membership_ctx = ctx;
}

volatile __u64 *sampler_admissions(struct sampler *s)
{
	return s->programs.bpf->bss->admissions;
}

void sampler_pop(struct sampler *s)
{
	ring_pop(s->ring);
}

void sampler_avoid_lock(struct sampler *s, uint64_t address)
{
	s->programs.bpf->bss->vmap_lock = address;
}

double sampler_event_weight(const struct sampler *s, const struct event *event)
{
	double most = 0;

	for (guint cpu = 0; cpu < s->roster.stations->len; cpu++) {
		const struct station *station = s->roster.stations->pdata[cpu];

		most = fmax(most, station ? taps_weight(station->taps, event) : 0);
	}
	return most;
}

void sampler_shed_faults(struct sampler *s, bool shed)
{
	roster_shed_faults(&s->roster, shed, s->info.effective_rate);
}

struct cpu_usage sampler_usage(const struct sampler *s, int cpu)
{
	return s->programs.cpus[cpu].usage;
}

double sampler_interrupts_ns(const struct sampler *s, int cpu, const struct cpu_usage *before,
			     const struct cpu_usage *now)
{
	const struct kind *kind = s->roster.kind_of[cpu];

	return kind ? probe_interrupts_ns(kind_probe(kind), before, now) : 0;
}

uint64_t sampler_map_bytes(const struct sampler *s, uint64_t (*bytes_of)(int fd))
{
	struct bpf_map *map;
	uint64_t bytes = 0;

	bpf_object__for_each_map(map, s->programs.bpf->obj) bytes += bytes_of(bpf_map__fd(map));
	return bytes;
}

void sampler_free(struct sampler *s)
{
	if (!s)
		return;
	unload(s);
	for (enum engine engine = 0; engine < ENGINE_COUNT; engine++)
		g_free(s->info.passed_over[engine]);

	if (s->info.cpus)
		g_array_unref(s->info.cpus);
	g_free(s);
}
