/* saccade doctor: tries each thing that profiling needs, rather than reading version numbers. */
#include <string.h>

#include "agent/host.h"
#include "agent/names/kernel.h"
#include "agent/sampler/sampler.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/fields.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/host_command.h"
#include "cli/metric_list.h"
#include "cli/table.h"
#include "cli/verify/verify.h"
#include "collector/query/query.h"

#define NO_SAMPLING "sampling does not work here"
#define VERIFY_DURATION_NS (3 * SECOND)

static const struct flag flags[] = {
	{ "verify", 0, NULL, "check windows and event samples against plain counting" },
	{ "duration", 0, "TIME", "of each of those runs (3s)" },
	{ 0 },
};

static bool add_check(json_t *report, const char *name, bool ok, const char *good, const char *bad)
{
	json_array_append_new(
		json_object_get(report, "checks"),
		json_pack("{ss sb ss}", "name", name, "ok", ok, "detail", ok ? good : bad));
	return ok;
}

static void check_counters(json_t *report, const struct schedule *schedule)
{
	const char *reason = schedule_why_not(schedule, "cycles");
	g_autofree char *remedy = g_strconcat(
		reason ? reason : "",
		"; use bare metal or an instance type with a PMU, or have the hypervisor pass it through "
		"(KVM: -cpu host)",
		NULL);

	add_check(report, "counters", !reason, "hardware counters work", remedy);
}

static void list_counters(json_t *report, const struct kind *k)
{
	g_autoptr(GPtrArray) events = schedule_events(k->schedule);
	json_t *list = json_object_get(report, "event_samples");
	const char *core_type = k->type->hybrid ? k->type->pmu : NULL;

	for (guint i = 0; i < events->len; i++) {
		const struct event *event = events->pdata[i];
		const struct way *way = way_of(k->ways, event);

		json_array_append_new(list, json_pack("{ss ss* ss? ss*}", "name", event->name,
						      "core_type", core_type, "precision",
						      way->reason ? NULL : way->precision, "reason",
						      way->reason));
	}
	ARRAY_EACH(const struct missing_counter, missing, k->schedule->missing)
		json_array_append_new(list, json_pack("{ss ss* sn ss}", "name", missing->name,
						      "core_type", core_type, "precision", "reason",
						      missing->reason));
}

static char *describe_engine(const struct sampler_info *info)
{
	GString *detail = g_string_new(NULL);

	g_string_printf(detail, "%s: periods alternate", engine_names[info->engine]);
	for (guint i = 0; i < info->kinds->len; i++) {
		const struct kind *k = info->kinds->pdata[i];

		g_string_append_printf(
			detail,
			"; %s%swindows of %s, with a probe effect of %s; each costs about %s",
			k->type->hybrid ? k->type->pmu : "", k->type->hybrid ? " has " : "",
			kind_length(k, (double)kind_setting(k)).text,
			kind_length(k, kind_probe_length(k)).text,
			format_duration(kind_probe(k)->pair_ns).text);
	}
	return g_string_free(detail, FALSE);
}

/* Gives ENGINE_AUTO if none works. */
static enum engine check_engine(json_t *report, const struct catalog *catalog)
{
	struct sampler_opts opts = { catalog, false };
	g_autoptr(Sampler) sampler = NULL;
	struct error err;

	if (sampler_open(&opts, &sampler, &err) < 0) {
		add_check(report, "engine", false, NULL, err.text);
		return ENGINE_AUTO;
	}

	const struct sampler_info *info = sampler_info(sampler);
	const struct kind *k = info->kinds->pdata[0];
	double probe_ns = kind_probe_length(k) * kind_probe(k)->ns_per_unit;
	g_autofree char *detail = describe_engine(info);
	json_t *passed_over = json_object();

	for (enum engine e = 0; e < ENGINE_COUNT; e++)
		if (info->passed_over[e])
			json_object_set_new(passed_over, engine_names[e],
					    json_string(info->passed_over[e]));
	json_object_update_new(
		report, json_pack("{ss sI so sf so}", "engine", engine_names[info->engine],
				  "window_ns", (json_int_t)kind_window_ns(k), "window_cycles",
				  k->by_cycles ? json_integer(kind_setting(k)) : json_null(),
				  "probe_ns", probe_ns, "passed_over", passed_over));
	add_check(report, "engine", true, detail, NULL);
	check_counters(report, k->schedule);
	for (guint i = 0; i < info->kinds->len; i++)
		list_counters(report, info->kinds->pdata[i]);
	return info->engine;
}

static void check_names(json_t *report)
{
	struct kernel *kernel = kernel_new();

	add_check(report, "kernel names", kernel_has_names(kernel), "from /proc/kallsyms",
		  "addresses are hidden; grant CAP_SYSLOG, and set kernel.kptr_restrict below 2");
	add_check(report, "user names", host_can_read_processes(),
		  "every process's files can be read",
		  "only this user's processes' files can be read; grant CAP_SYS_PTRACE");
	kernel_free(kernel);
}

static void check_metrics(json_t *report, const struct catalog *c, enum engine engine)
{
	json_t *list = metric_list(c, library_names(c->library), engine), *m;
	size_t i;

	json_array_foreach(list, i, m) {
		if (engine == ENGINE_AUTO)
			json_object_update_new(m, json_pack("{ss ss}", "status", "unavailable",
							    "reason", NO_SAMPLING));
	}
	json_object_set_new(report, "metrics", list);
}

static bool check_all(json_t *report, const struct catalog *c)
{
	struct error err;
	bool ok = add_check(report, "privileges", host_check_privileges(&err) == 0,
			    "may load BPF programs and open perf events", err.text);

	ok &= add_check(report, "BTF", host_check_btf(&err) == 0, "the kernel describes its types",
			err.text);

	enum engine engine = ok ? check_engine(report, c) : ENGINE_AUTO;
	check_names(report);
	check_metrics(report, c, engine);
	return engine != ENGINE_AUTO;
}

static void check_estimator(json_t *report, const char *name, const json_t *verdict,
			    const char *good)
{
	const json_t *ok = json_object_get(verdict, "ok");
	g_autofree char *bad = g_strconcat(json_is_null(ok) ? "undecided: " : "",
					   text_at(verdict, "reason"), NULL);

	add_check(report, name, json_is_true(ok), good, bad);
}

/* Only the recommendation decides the exit status: no setting would mend the rest. */
static bool verify(json_t *report, const struct verify_opts *opts)
{
	json_t *result = NULL;
	struct error err;

	if (verify_run(opts, &result, &err) < 0)
		return add_check(report, "verify", false, NULL, err.text);
	json_object_set_new(report, "verify", result);

	const json_t *estimators = json_object_get(result, "estimators");
	bool ok = add_check(
		report, "verify", json_is_object(json_object_get(result, "recommended")),
		"windows agree with plain counting", "no window agrees with plain counting");

	if (ok)
		check_estimator(report, "verify blur", json_object_get(estimators, "windows"),
				"no figure from windows is wrong without a mark");
	check_estimator(report, "verify events", json_object_get(estimators, "events"),
			"event samples agree with plain counting, in short calls too");
	return ok;
}

static int read_duration(const GArray *given, int64_t *ns, struct error *err)
{
	const char *text = params_get(given, "duration");

	if (text && !params_get(given, "verify"))
		return error_set(err, -EINVAL, "--duration is for --verify; add that");
	if (text && parse_duration(text, ns, err) < 0)
		return error_wrap(err, -EINVAL, "duration");
	if (*ns < 100 * MS || *ns > 10 * MINUTE)
		return error_set(err, -EINVAL, "duration: %s is out of range; use 100ms to 10m",
				 text);
	return 0;
}

static int examine(const struct catalog *c, const GArray *given, json_t **answer)
{
	struct verify_opts opts = { c->settings, VERIFY_DURATION_NS };
	struct error err;

	if (read_duration(given, &opts.duration_ns, &err) < 0 || catalog_check(c, &err) < 0)
		return log_fail(&err, STATUS_USAGE);
	*answer = json_pack("{si sn s[] s[]}", "schema", QUERY_SCHEMA, "engine", "checks",
			    "event_samples");

	bool ok = check_all(*answer, c) && (!params_get(given, "verify") || verify(*answer, &opts));
	json_object_set_new(*answer, "ok", json_boolean(ok));
	return ok ? STATUS_DONE : STATUS_FAILED;
}

static void render_line(bool ok, const char *name, const char *detail, size_t width, GString *out)
{
	wrap_text(out, width, 22, "%-3s  %-15s  %s", ok ? "ok" : "NO", name, detail);
}

static const char *explain_precision(const char *precision)
{
	if (strcmp(precision, "exact") == 0)
		return "at the very instruction";
	return strcmp(precision, "interrupt") == 0 ? "where the interrupt lands, a little late"
						   : "where the CPU says that it happened";
}

static void render_counters(const json_t *counters, size_t width, GString *out)
{
	const json_t *counter;
	size_t i;

	json_array_foreach(counters, i, counter) {
		const char *precision = text_at(counter, "precision");
		const char *core_type = text_at(counter, "core_type");
		g_autofree char *name = g_strconcat(core_type, *core_type ? "/" : "",
						    text_at(counter, "name"), NULL);
		g_autofree char *detail =
			*precision ? g_strdup_printf("event samples %s (%s)",
						     explain_precision(precision), precision)
				   : g_strconcat("no event samples: ", text_at(counter, "reason"),
						 NULL);

		render_line(*precision, name, detail, width, out);
	}
	if (json_array_size(counters))
		g_string_append_c(out, '\n');
}

static void render(const json_t *report, size_t width, GString *out)
{
	const char *engine, *last = "";
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(report, "checks"), i, item)
		render_line(json_is_true(json_object_get(item, "ok")), text_at(item, "name"),
			    text_at(item, "detail"), width, out);
	json_object_foreach(json_object_get(report, "passed_over"), engine, item) {
		g_autofree char *name = g_strconcat("engine ", engine, NULL);

		render_line(false, name, text_of(item), width, out);
	}
	g_string_append_c(out, '\n');
	render_counters(json_object_get(report, "event_samples"), width, out);
	json_array_foreach(json_object_get(report, "metrics"), i, item) {
		const char *reason = text_at(item, "reason");
		bool repeats = strlen(reason) > 50 && strcmp(reason, last) == 0;

		render_line(!*reason, text_at(item, "name"),
			    repeats   ? "likewise"
			    : *reason ? reason
				      : "available",
			    width, out);
		last = reason;
	}
	if (json_object_get(report, "verify")) {
		g_string_append_c(out, '\n');
		verify_render(json_object_get(report, "verify"), width, out);
	}
}

int doctor_main(int argc, char **argv)
{
	static const struct host_command command = {
		"saccade doctor",
		"Says what this host can measure, and how to get the rest. Fails if it cannot be profiled,\n"
		"or if --verify finds no window that is right.",
		flags,
		FOR_DOCTOR,
		examine,
		render,
	};

	return host_command_run(&command, argc, argv);
}
