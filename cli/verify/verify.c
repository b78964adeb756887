#include "cli/verify/verify.h"

#include <inttypes.h>
#include <sys/utsname.h>

#include "agent/host.h"
#include "agent/pmu/cores.h"
#include "agent/pmu/perf.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "cli/verify/advice.h"
#include "cli/verify/judge.h"
#include "cli/verify/profile.h"
#include "cli/verify/skid.h"
#include "collector/query/answers.h"

#define RATE 997
#define RUN_OVER_COUNT 4
#define LEAST_WINDOW_OVER_PROBE 2
/*
 * A figure from event samples is no surer than the numbers of samples in it, where one window is a
 * whole measurement. So runs that judge them sample as fast as their windows leave room for.
 */
#define DENSE_MOST_RATE 3989
#define DENSE_DUTY 0.3
#define DENSE_EVENTS_PER_WINDOW 2

struct verifier {
	const struct verify_opts *opts;
	struct workbench *bench;
	struct truth truth; /* as last counted */
	json_t *runs, *short_runs;
};

/* One profile, and what each estimator makes of it. */
struct outcome {
	struct profile profile;
	struct store *store;
	json_t *by_windows, *by_events;
};

static void outcome_clear(struct outcome *o)
{
	json_decref(o->by_windows);
	json_decref(o->by_events);
	store_close(o->store);
}
#define AUTO_OUTCOME __attribute__((cleanup(outcome_clear)))

/*
 * Runs are judged by counts taken in turns. A kernel's neighbours really do change it, by what they
 * leave in the caches, and that is no error of the windows.
 */
static int count(const struct verifier *v, enum order order, struct truth *out, struct error *err)
{
	workbench_start(v->bench, order, v->opts->duration_ns / RUN_OVER_COUNT);
	return workbench_finish(v->bench, out, err);
}

static json_t *describe_alone(const struct truth *t)
{
	json_t *kernels = json_object();

	for (int k = 0; k < KERNELS; k++) {
		json_t *metrics = json_object();

		for (int m = 0; m < KERNEL_METRICS; m++)
			if (!isnan(t->values[k][m]))
				json_object_set_new(metrics, kernel_metrics[m],
						    json_real(t->values[k][m]));
		json_object_set_new(kernels, kernel_infos[k].name, metrics);
	}
	return kernels;
}

static json_t *describe_run(enum engine engine, const struct outcome *o, bool is_default)
{
	const struct profile *p = &o->profile;
	json_t *window = p->by_cycles ? json_sprintf("%" PRId64 "cycles", p->window)
				      : json_sprintf("%gus", (double)p->window / US);

	return json_pack("{ss so sf sb sf sO sO sO}", "engine", engine_names[engine], "window",
			 window, "window_ns", p->window_ns, "default", is_default, "probe_share",
			 p->probe / (double)MAX(p->window, 1), "samples",
			 json_object_get(o->by_windows, "samples"), "windows",
			 json_object_get(o->by_windows, "windows"), "losses",
			 json_object_get(o->by_windows, "losses"));
}

/*
 * What a fault costs on a virtual machine can double from one second to the next, so rates in time
 * come from the run itself. A hypervisor's stalls are in that time and in no window: the truth is
 * somewhere between the rates with them and without.
 */
static void use_own_rates(const struct truth *during, double unseen_time, struct bounds *b)
{
	for (int k = 0; k < KERNELS; k++) {
		for (int m = 0; m < KERNEL_METRICS; m++) {
			if (isnan(during->values[k][m]))
				continue;
			b->before.values[k][m] = during->values[k][m] / (1 - unseen_time);
			b->after.values[k][m] = during->typical[k][m] / (1 - unseen_time);
		}
	}
}

/* Windows leave out the profiler's own time, and time samples do not. */
static json_t *judge(enum trial trial, const struct outcome *o, struct bounds b)
{
	bool by_events = trial == TRIAL_EVENTS;

	use_own_rates(&o->profile.during, by_events ? 0 : o->profile.overhead, &b);

	json_t *json = verify_judge(trial, by_events ? o->by_events : o->by_windows, &b);
	if (by_events)
		json_object_set(json, "counters", json_object_get(o->by_events, "events"));
	return json;
}

static int take_profile(const struct verifier *v, const struct profile_opts *opts,
			struct outcome *o, struct error *err)
{
	int rc = settings_check(opts->settings, err);

	log_progress("verifying engine %s, run %zu", engine_names[opts->settings->engine],
		     json_array_size(v->runs) + json_array_size(v->short_runs) + 1);
	if (rc == 0)
		rc = store_open_sqlite(NULL, &o->store, err);
	if (rc == 0)
		rc = profile_kernels(v->bench, opts, o->store, &o->profile, err);
	if (rc == 0)
		rc = profile_report(o->store, "estimator", "windows", &o->by_windows, err);
	return rc == 0 ? profile_report(o->store, "estimator", "events", &o->by_events, err) : rc;
}

static json_t *describe_failure(enum engine engine, const struct error *why)
{
	return json_pack("{ss sb ss}", "engine", engine_names[engine], "ok", false, "reason",
			 why->text);
}

/* The event rate stays that of everyday use, and so does the chance that one spoils a window. */
static struct settings settings_for(const struct verifier *v, enum engine engine)
{
	struct settings s = *v->opts->settings;

	s.engine = engine;
	s.event_rate = settings_event_rate(&s);
	s.rate = RATE;
	s.interval_ns = SECOND;
	return s;
}

static void make_dense(struct settings *s, double window_ns)
{
	s->rate = CLAMP(floor(DENSE_DUTY * SECOND / window_ns), RATE, DENSE_MOST_RATE);
	s->event_rate = DENSE_EVENTS_PER_WINDOW * s->rate;
}

/*
 * Event samples get a profile of their own. Enough of them to judge by would take a tenth of the
 * faulting kernel's time, between its windows, and leave those no truth to be compared with.
 */
static json_t *try_events(const struct verifier *v, struct settings s, double window_ns,
			  const struct bounds *truth)
{
	struct profile_opts opts = { &s, ORDER_PROFILED, v->opts->duration_ns / 2 };
	AUTO_OUTCOME struct outcome o = { 0 };
	struct error why;

	make_dense(&s, window_ns);
	if (take_profile(v, &opts, &o, &why) < 0)
		return json_pack("{sn ss}", "ok", "reason", why.text);
	return judge(TRIAL_EVENTS, &o, *truth);
}

static int count_again(struct verifier *v, struct bounds *out, struct error *err)
{
	*out = (struct bounds){ v->truth };

	int rc = count(v, ORDER_TURNS, &v->truth, err);
	out->after = v->truth;
	return rc;
}

/* window is in the engine's unit; 0 leaves it to the settings. p stays as it is if the engine
 * fails. */
static int try_window(struct verifier *v, enum engine engine, int64_t window, struct profile *p,
		      struct error *err)
{
	struct settings s = settings_for(v, engine);
	struct profile_opts opts = { &s, ORDER_PROFILED, v->opts->duration_ns };
	AUTO_OUTCOME struct outcome o = { 0 };
	struct bounds truth;
	struct error why;

	if (window)
		*(engine == ENGINE_TIMER ? &s.window_ns : &s.window_cycles) = window;
	if (take_profile(v, &opts, &o, &why) < 0) {
		json_array_append_new(v->runs, describe_failure(engine, &why));
		return 0;
	}

	json_t *run = describe_run(engine, &o, !s.window_ns && !s.window_cycles);
	int rc = count_again(v, &truth, err);

	json_object_update_new(run, judge(TRIAL_WINDOWS, &o, truth));
	json_object_set_new(run, "by_events", try_events(v, s, o.profile.window_ns, &truth));
	json_array_append_new(v->runs, run);
	*p = o.profile;
	return rc;
}

static json_t *measure_skid(struct store *store, const struct truth *plain)
{
	json_t *all = json_object();

	for (int k = 0; k < KERNELS; k++) {
		const char *event = kernel_infos[k].event;
		json_auto_t *report = NULL;
		struct error why;

		if (!event || isnan(plain->signatures_per_s[k][k]))
			continue;
		json_object_set_new(all, event,
				    profile_report(store, "weight", event, &report, &why) == 0
					    ? verify_skid(k, report, plain)
					    : json_pack("{sn ss}", "value", "reason", why.text));
	}
	return all;
}

/*
 * Counters cannot be read around calls this short, so their ratios are those of the long turns.
 * The clock shows how far that holds: by how much slower each kernel's turns have become.
 */
static json_t *note_slowdowns(const struct truth *during, struct bounds *b)
{
	json_t *calls = json_object();

	for (int k = 0; k < KERNELS; k++) {
		b->slowdown[k] =
			2 * during->turn_ns[k] / (b->before.turn_ns[k] + b->after.turn_ns[k]);
		json_object_set_new(calls, kernel_infos[k].name,
				    json_pack("{sf sf}", "call_ns", during->call_ns[k], "slowdown",
					      b->slowdown[k]));
	}
	return calls;
}

static int try_short_calls(struct verifier *v, enum engine engine, double window_ns,
			   struct error *err)
{
	struct settings s = settings_for(v, engine);
	struct profile_opts opts = { &s, ORDER_SHORT, v->opts->duration_ns };
	AUTO_OUTCOME struct outcome o = { 0 };
	struct bounds truth;
	struct error why;

	make_dense(&s, window_ns);
	if (take_profile(v, &opts, &o, &why) < 0) {
		json_array_append_new(v->short_runs, describe_failure(engine, &why));
		return 0;
	}

	int rc = count_again(v, &truth, err);
	if (rc < 0)
		return rc;

	json_t *run = describe_run(engine, &o, !s.window_ns && !s.window_cycles);
	json_t *calls = note_slowdowns(&o.profile.during, &truth);
	json_t *events = judge(TRIAL_EVENTS, &o, truth), *windows = judge(TRIAL_BLUR, &o, truth);
	bool ok = !json_is_false(json_object_get(events, "ok")) &&
		  json_is_true(json_object_get(windows, "ok"));

	json_object_update_new(run, json_pack("{sb sf sf so so so so}", "ok", ok, "rate", s.rate,
					      "event_rate", s.event_rate, "calls", calls,
					      "by_events", events, "by_windows", windows, "skid",
					      measure_skid(o.store, &truth.after)));
	json_array_append_new(v->short_runs, run);
	return 0;
}

static int try_engine(struct verifier *v, enum engine engine, struct error *err)
{
	static const double of_default[] = { 0.25, 0.5, 2 };
	const struct settings *s = v->opts->settings;
	struct profile usual = { 0 }, other;
	int rc = try_window(v, engine, 0, &usual, err);

	for (size_t i = 0;
	     rc == 0 && !s->window_ns && !s->window_cycles && i < G_N_ELEMENTS(of_default); i++) {
		double window = of_default[i] * (double)usual.window;

		if (window > LEAST_WINDOW_OVER_PROBE * usual.probe)
			rc = try_window(v, engine, (int64_t)window, &other, err);
	}
	return rc == 0 && usual.window ? try_short_calls(v, engine, usual.window_ns, err) : rc;
}

/* What we would need to know, and nothing that names the host. */
static json_t *describe_host(int cpu)
{
	g_autoptr(GPtrArray) types = core_types_read("");
	const struct core_type *type = types->pdata[core_type_of(types, cpu)];
	g_autofree char *model = host_cpu_model();
	struct utsname system;

	uname(&system);
	return json_pack("{ss ss ss ss? ss ss? si so}", "version", SACCADE_VERSION, "linux",
			 system.release, "machine", system.machine, "cpu_model", model, "cpuid",
			 type->cpuid, "pmu", type->folder ? type->pmu : NULL, "cpu", cpu,
			 "max_sample_rate", json_count(perf_max_sample_rate()));
}

int verify_run(const struct verify_opts *opts, json_t **out, struct error *err)
{
	g_autoptr(Workbench) bench = NULL;
	json_auto_t *runs = json_array();
	json_auto_t *short_runs = json_array();
	int rc = workbench_new(&bench, err);
	struct verifier v = { opts, bench, .runs = runs, .short_runs = short_runs };
	struct truth alone;

	if (rc == 0)
		rc = count(&v, ORDER_ALONE, &alone, err);
	if (rc == 0)
		rc = count(&v, ORDER_TURNS, &v.truth, err);
	for (enum engine e = ENGINE_MODULE; rc == 0 && e < ENGINE_COUNT; e++)
		if (opts->settings->engine == ENGINE_AUTO || opts->settings->engine == e)
			rc = try_engine(&v, e, err);
	log_progress_end();
	if (rc == 0)
		*out = json_pack("{so sf sf si so sO sO so so}", "host",
				 describe_host(workbench_cpu(bench)), "tolerance", VERIFY_TOLERANCE,
				 "short_tolerance", VERIFY_LOOSE_TOLERANCE, "rate", RATE, "alone",
				 describe_alone(&alone), "runs", runs, "short_runs", short_runs,
				 "estimators", verify_estimators(runs, short_runs), "recommended",
				 verify_recommend(runs));
	return rc;
}
