/* saccade doctor: tries each thing that profiling needs, rather than reading version numbers. */
#include <string.h>

#include "agent/host.h"
#include "agent/pmu/perf.h"
#include "agent/process/kernel.h"
#include "agent/sampler/sampler.h"
#include "base/array.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/fields.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "collector/query/json.h"
#include "collector/query/query.h"

#define NO_SAMPLING "sampling does not work here"

static const struct flag flags[] = {
	{ "format", 0, "FORMAT", "table, json" },
	{ 0 },
};

static const struct usage usage = {
	"saccade doctor",
	"[FLAGS]",
	"Says what this host can measure, and how to get the rest. Fails if it cannot be profiled.",
	{ flags },
	false,
};

static bool add_check(json_t *report, const char *name, bool ok, const char *good, const char *bad)
{
	json_array_append_new(
		json_object_get(report, "checks"),
		json_pack("{ss sb ss}", "name", name, "ok", ok, "detail", ok ? good : bad));
	return ok;
}

static void ignore_sample(void *ctx, const struct sample_record *record, size_t len)
{
}

static void check_counters(json_t *report, const struct counters *counters)
{
	const char *reason = counters_why_not(counters, "cycles");
	g_autofree char *remedy = g_strconcat(
		reason ? reason : "",
		"; use bare metal or an instance type with a PMU, or have the hypervisor pass it through "
		"(KVM: -cpu host)",
		NULL);

	add_check(report, "counters", !reason, "hardware counters work", remedy);
}

static bool check_engine(json_t *report, const GArray *cpus)
{
	AUTO_SETTINGS struct settings settings = { 0 };
	struct sampler_opts opts = { &settings, cpus, false, ignore_sample, NULL };
	g_autoptr(Sampler) sampler = NULL;
	struct error err;

	settings_init(&settings);
	if (sampler_open(&opts, &sampler, &err) < 0)
		return add_check(report, "engine", false, NULL, err.text);

	const struct sampler_info *info = sampler_info(sampler);
	g_autofree char *detail = g_strdup_printf(
		SAMPLER_ENGINE
		": periods alternate; windows of %s, of which %s is the probe effect; "
		"each costs about %s",
		format_duration((double)info->window_ns).text,
		format_duration(info->probe.time_ns).text,
		format_duration(info->probe.pair_ns).text);

	json_object_update_new(report, json_pack("{ss sI sf}", "engine", SAMPLER_ENGINE,
						 "window_ns", (json_int_t)info->window_ns,
						 "probe_ns", info->probe.time_ns));
	add_check(report, "engine", true, detail, NULL);
	check_counters(report, info->counters);
	return true;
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

/* Each by itself, since all of them together may need more counters than there are. */
static json_t *check_metric(const struct metric *metric, const GArray *cpus)
{
	AUTO_SETTINGS struct settings settings = { 0 };
	g_autoptr(Counters) counters = NULL;
	const char *reason = NO_SAMPLING;
	struct error err;

	settings_init(&settings);
	g_ptr_array_add(settings.metrics, (void *)metric);
	if (cpus) {
		g_autoptr(GPtrArray) events = settings_wanted_events(&settings);

		reason = counters_open(events, cpus, false, &counters, &err) < 0
				 ? err.text
				 : counters_why_not_metric(counters, metric);
	}
	return json_pack("{ss ss s[ss*] ss*}", "name", metric->name, "status",
			 reason ? "unavailable" : "available", "events", metric->numerator,
			 metric->denominator, "reason", reason);
}

static bool examine(json_t *report)
{
	g_autoptr(GArray) cpus = NULL;
	struct error err;
	bool ok = add_check(report, "privileges", host_check_privileges(&err) == 0,
			    "may load BPF programs and open perf events", err.text);

	ok &= add_check(report, "BTF", host_check_btf(&err) == 0, "the kernel describes its types",
			err.text);
	if (ok && cpus_online(&cpus, &err) < 0)
		ok = add_check(report, "engine", false, NULL, err.text);
	if (ok) {
		host_allow_files(cpus->len);
		ok = check_engine(report, cpus);
	}
	check_names(report);
	for (const struct metric *m = builtin_metrics; m->name; m++)
		json_array_append_new(json_object_get(report, "metrics"),
				      check_metric(m, ok ? cpus : NULL));
	json_object_set_new(report, "ok", json_boolean(ok));
	return ok;
}

static void render(const json_t *report, size_t width, GString *out)
{
	const json_t *item;
	size_t i;

	json_array_foreach(json_object_get(report, "checks"), i, item)
		wrap_text(out, width, 21, "%-3s  %-14s  %s",
			  json_is_true(json_object_get(item, "ok")) ? "ok" : "NO",
			  text_at(item, "name"), text_at(item, "detail"));
	g_string_append_c(out, '\n');
	json_array_foreach(json_object_get(report, "metrics"), i, item) {
		const char *reason = text_at(item, "reason");

		wrap_text(out, width, 21, "%-3s  %-14s  %s", *reason ? "NO" : "ok",
			  text_at(item, "name"), *reason ? reason : "available");
	}
}

int doctor_main(int argc, char **argv)
{
	AUTO_ARGS struct args args = { 0 };
	struct error err;
	int status;

	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;

	const char *format = params_get(args.flags, "format");
	bool as_json = g_strcmp0(format, "json") == 0;

	if (*args.operands)
		return usage_fail(&usage, "unexpected argument '%s'", *args.operands);
	if (format && !as_json && strcmp(format, "table") != 0)
		return usage_fail(&usage, "unknown format '%s'; choose from table, json", format);

	json_auto_t *report =
		json_pack("{si sn s[] s[]}", "schema", QUERY_SCHEMA, "engine", "checks", "metrics");
	bool ok = examine(report);
	g_autofree char *json = as_json ? json_text(report, JSON_INDENT(2)) : NULL;
	g_autoptr(GString) out = g_string_new(json);

	if (!as_json)
		render(report, terminal_width(), out);
	if (terminal_print(out, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	return ok ? STATUS_DONE : STATUS_FAILED;
}
