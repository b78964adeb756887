#include "cli/verify/verify.h"

#include <inttypes.h>
#include <sys/utsname.h>

#include "agent/host.h"
#include "agent/pmu/cores.h"
#include "agent/pmu/perf.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/fields.h"
#include "cli/verify/profile.h"
#include "collector/query/answers.h"

#define RATE 997
#define RUN_OVER_COUNT 4
#define LEAST_WINDOW_OVER_PROBE 2

struct verifier {
	const struct verify_opts *opts;
	struct workbench *bench;
	struct truth truth; /* as last counted */
	json_t *runs;
};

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

static json_t *describe_run(enum engine engine, const struct profile *p, bool is_default)
{
	bool by_cycles = engine != ENGINE_TIMER;
	json_t *window = by_cycles ? json_sprintf("%" PRId64 "cycles", p->window)
				   : json_sprintf("%gus", (double)p->window / US);

	return json_pack("{ss so sf sb sf sO sO sO}", "engine", engine_names[engine], "window",
			 window, "window_ns", p->window_ns, "default", is_default, "probe_share",
			 p->probe / (double)MAX(p->window, 1), "samples",
			 json_object_get(p->report, "samples"), "windows",
			 json_object_get(p->report, "windows"), "losses",
			 json_object_get(p->report, "losses"));
}

/*
 * What a fault costs on a virtual machine can double from one second to the next, so rates in time
 * come from the run itself. A hypervisor's stalls are in that time and in no window: the truth is
 * somewhere between the rates with them and without.
 */
static void use_own_rates(const struct profile *p, struct truth *before, struct truth *after)
{
	for (int k = 0; k < KERNELS; k++) {
		for (int m = 0; m < KERNEL_METRICS; m++) {
			if (isnan(p->during.values[k][m]))
				continue;
			before->values[k][m] = p->during.values[k][m] / (1 - p->interrupts);
			after->values[k][m] = p->during.typical[k][m] / (1 - p->interrupts);
		}
	}
}

/* window is in the engine's unit; 0 leaves it to the settings. p stays as it is if the engine
 * fails. */
static int try_window(struct verifier *v, enum engine engine, int64_t window, struct profile *p,
		      struct error *err)
{
	struct settings s = *v->opts->settings;
	struct truth before = v->truth;
	struct error why;

	s.engine = engine;
	s.rate = RATE;
	s.interval_ns = SECOND;
	if (window)
		*(engine == ENGINE_TIMER ? &s.window_ns : &s.window_cycles) = window;
	log_progress("verifying engine %s, run %zu", engine_names[engine],
		     json_array_size(v->runs) + 1);
	if (settings_check(&s, &why) < 0 ||
	    profile_kernels(v->bench, &s, v->opts->duration_ns, p, &why) < 0) {
		json_array_append_new(v->runs,
				      json_pack("{ss sb ss}", "engine", engine_names[engine], "ok",
						false, "reason", why.text));
		return 0;
	}

	json_auto_t *report = p->report;
	json_t *run = describe_run(engine, p, !s.window_ns && !s.window_cycles);
	int rc = count(v, ORDER_TURNS, &v->truth, err);
	struct truth after = v->truth;

	use_own_rates(p, &before, &after);
	verify_judge(run, report, &before, &after);
	json_array_append_new(v->runs, run);
	return rc;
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
	return rc;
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
	int rc = workbench_new(&bench, err);
	struct verifier v = { opts, bench, .runs = runs };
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
		*out = json_pack("{so sf si so sO so}", "host", describe_host(workbench_cpu(bench)),
				 "tolerance", VERIFY_TOLERANCE, "rate", RATE, "alone",
				 describe_alone(&alone), "runs", runs, "recommended",
				 verify_recommend(runs));
	return rc;
}
