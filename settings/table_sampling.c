/* The settings of what is counted, how often, and at what cost. */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "metrics/metric.h"
#include "settings/calibration.h"
#include "settings/perf_json.h"
#include "settings/table.h"

#define MAX_MENTIONS 256
#define MAX_TOTAL_EVENTS 12
#define MAX_NAME_BYTES 256
#define MAX_WINDOW_CYCLES 50000000

static int set_pause(struct settings *s, const char *value, struct error *err)
{
	return setting_switch(s, value, &s->pause, err);
}

static int set_budget(struct settings *s, const char *value, struct error *err)
{
	static const struct unit units[] = { { "%", 0.01 }, { "cores", 1 }, { "core", 1 }, { 0 } };
	const struct unit *unit;
	double amount;
	int rc = parse_quantity(value, units, "0.5% or 0.2cores", &amount, &unit, err);

	if (rc < 0)
		return rc;
	if (amount <= 0 || (unit == units && amount > 1))
		return error_set(err, -EINVAL, "%s is out of range; use more than 0, up to 100%%",
				 value);
	s->budget = (struct budget){ amount, unit != units };
	return 0;
}

static int set_memory_limit(struct settings *s, const char *value, struct error *err)
{
	return setting_bytes(value, "32MiB", &s->memory_limit, err);
}

static int duration_within(const char *value, int64_t min, int64_t max, int64_t *out,
			   struct error *err)
{
	int64_t ns;
	int rc = parse_duration(value, &ns, err);

	if (rc < 0)
		return rc;
	if (ns < min || ns > max)
		return error_set(err, -EINVAL, "%s is out of range; use %s to %s", value,
				 format_duration((double)min).text,
				 format_duration((double)max).text);
	*out = ns;
	return 0;
}

static int parse_rate(const char *value, bool may_be_zero, double *out, struct error *err)
{
	static const struct unit units[] = { { "", 1 },       { "Hz", 1 },     { "hz", 1 },
					     { "kHz", 1000 }, { "khz", 1000 }, { 0 } };
	double rate;
	int rc = parse_quantity(value, units, "19 or 499Hz", &rate, NULL, err);

	if (rc < 0)
		return rc;
	if ((rate < SETTINGS_MIN_RATE || rate > SETTINGS_MAX_RATE) && !(may_be_zero && rate == 0))
		return error_set(err, -EINVAL, "%s is out of range; use %g to %d%s", value,
				 SETTINGS_MIN_RATE, SETTINGS_MAX_RATE,
				 may_be_zero ? ", or 0 for none" : "");
	*out = rate;
	return 0;
}

static int set_rate(struct settings *s, const char *value, struct error *err)
{
	return parse_rate(value, false, &s->rate, err);
}

static int set_event_rate(struct settings *s, const char *value, struct error *err)
{
	return parse_rate(value, true, &s->event_rate, err);
}

static int set_window(struct settings *s, const char *value, struct error *err)
{
	static const struct unit units[] = { { "cycles", 1 }, { "kcycles", 1000 }, { 0 } };
	double cycles;

	s->window_ns = s->window_cycles = 0;
	if (!strstr(value, "cycle"))
		return duration_within(value, 10 * US, 10 * MS, &s->window_ns, err);
	if (parse_quantity(value, units, "20000cycles", &cycles, NULL, err) < 0)
		return -EINVAL;
	if (cycles < SETTINGS_MIN_WINDOW_CYCLES || cycles > MAX_WINDOW_CYCLES)
		return error_set(err, -EINVAL, "%s is out of range; use %d to %d cycles", value,
				 SETTINGS_MIN_WINDOW_CYCLES, MAX_WINDOW_CYCLES);
	s->window_cycles = (int64_t)cycles;
	return 0;
}

static int set_interval(struct settings *s, const char *value, struct error *err)
{
	return duration_within(value, 100 * MS, 10 * MINUTE, &s->interval_ns, err);
}

static int set_engine(struct settings *s, const char *value, struct error *err)
{
	for (enum engine engine = 0; engine < ENGINE_COUNT; engine++) {
		if (strcmp(engine_names[engine], value) == 0) {
			s->engine = engine;
			return 0;
		}
	}

	g_autofree char *hint = text_suggest(value, engine_names);
	return error_set(err, -EINVAL, "there is no engine '%s'; %s", value, hint);
}

/* A comma between the slashes of pmu/event=1,umask=2/ separates nothing. */
static int add_mentions(struct settings *s, GArray *list, const char *setting, const char *value,
			struct error *err)
{
	g_auto(GStrv) parts = text_list(value);

	if (!*parts)
		return error_set(err, -EINVAL, "it is empty; name one or leave it out");
	for (char **part = parts; *part; part++) {
		GString *name = g_string_new(*part);

		while (part[1] && strchr(name->str, '/') &&
		       strchr(name->str, '/') == strrchr(name->str, '/'))
			g_string_append_printf(name, ",%s", *++part);

		struct mention mention = { g_string_free(name, FALSE), setting_place(s, setting) };
		g_array_append_val(list, mention);
		if (list->len > MAX_MENTIONS || strlen(mention.name) > MAX_NAME_BYTES)
			return error_set(err, -EINVAL, "the limit is %d names, of %d bytes each",
					 MAX_MENTIONS, MAX_NAME_BYTES);
	}
	return 0;
}

static int add_events(struct settings *s, const char *value, struct error *err)
{
	if (strpbrk(value, "{}"))
		return error_set(
			err, -EINVAL,
			"leave out the braces; events are grouped by the metrics that use them");
	return add_mentions(s, s->events, "events", value, err);
}

static int set_totals(struct settings *s, const char *value, struct error *err)
{
	return setting_switch(s, value, &s->totals, err);
}

static int add_total_events(struct settings *s, const char *value, struct error *err)
{
	int rc = add_mentions(s, s->total_events, "total-events", value, err);

	if (rc == 0 && s->total_events->len > MAX_TOTAL_EVENTS)
		return error_set(err, -EINVAL, "the limit is %d events", MAX_TOTAL_EVENTS);
	return rc;
}

static int add_metrics(struct settings *s, const char *value, struct error *err)
{
	if (strpbrk(value, "=/"))
		return error_set(err, -EINVAL,
				 "it takes names; define a metric with --formula NAME=TEXT");
	return add_mentions(s, s->metrics, "metrics", value, err);
}

static int add_formula(struct settings *s, const char *value, struct error *err)
{
	g_auto(GStrv) pair = g_strsplit(value, "=", 2);

	if (g_strv_length(pair) != 2)
		return error_set(err, -EINVAL,
				 "it has no name; write it like cpi=cycles/instructions");

	g_autoptr(Metric) m =
		metric_new(&(struct metric_source){ g_strstrip(pair[0]), g_strstrip(pair[1]) });
	if (m->mistake)
		return error_set(
			err, -EINVAL, "%s%s", m->mistake,
			s->file && g_str_has_suffix(m->mistake, "the formula ends")
				? "; in YAML, put quotes around one that has a # or a comma"
				: "");
	m->origin = setting_place(s, "formula");
	g_ptr_array_add(s->definitions, g_steal_pointer(&m));
	return 0;
}

static int add_metrics_file(struct settings *s, const char *value, struct error *err)
{
	g_autofree char *path = setting_path(s, value);

	return perf_json_metrics(path, s->definitions, err);
}

static int add_events_file(struct settings *s, const char *value, struct error *err)
{
	g_autofree char *path = setting_path(s, value);

	return perf_json_events(path, s->listed_events, err);
}

static int set_calibration(struct settings *s, const char *value, struct error *err)
{
	g_autofree char *path = setting_path(s, value);

	json_decref(g_steal_pointer(&s->calibration));
	return calibration_read(path, &s->calibration, NULL, err);
}

const struct setting sampling_settings[] = {
	{ { "pause", 0, NULL, "take no samples, and only report to the collector" },
	  set_pause,
	  FOR_AGENT | FOR_PUSH },
	{ { "budget", 0, "COST",
	    "the most that it may cost: 0.2cores, or 0.5% (the agent's default)" },
	  set_budget,
	  FOR_SAMPLING | FOR_PUSH },
	{ { "memory-limit", 0, "SIZE", "the most memory to take (the agent: 64MiB up to 16 CPUs)" },
	  set_memory_limit,
	  FOR_SAMPLING | FOR_PUSH },
	{ { "rate", 0, "HZ", "windows a second on each busy CPU" },
	  set_rate,
	  FOR_SAMPLING | FOR_PUSH },
	{ { "event-rate", 0, "HZ", "event samples a second on each CPU (the rate); 0 for none" },
	  set_event_rate,
	  FOR_SAMPLING | FOR_PUSH },
	{ { "window", 0, "LENGTH", "100us or 20000cycles (as measured on this host)" },
	  set_window,
	  FOR_SAMPLING | FOR_DOCTOR | FOR_PUSH },
	{ { "events", 'e', "EVENT,..", "also count these events" },
	  add_events,
	  FOR_SAMPLING | FOR_PUSH },
	{ { "totals", 0, NULL, "also count exact totals for each service" },
	  set_totals,
	  FOR_SAMPLING | FOR_PUSH },
	{ { "total-events", 0, "EVENT,..", "their events (cycles,instructions,page-faults)" },
	  add_total_events,
	  FOR_SAMPLING | FOR_PUSH },
	{ { "metrics", 'M', "METRIC,..", "only these metrics, or groups such as topdown" },
	  add_metrics,
	  FOR_COUNTING | FOR_PUSH },
	{ { "formula", 0, "NAME=TEXT", "define a metric in perf's syntax; may be repeated" },
	  add_formula,
	  FOR_COUNTING | FOR_PUSH },
	{ { "metrics-file", 0, "FILE", "define the metrics of perf's JSON file or folder" },
	  add_metrics_file,
	  FOR_COUNTING },
	{ { "events-file", 0, "FILE", "know the events of perf's JSON file or folder" },
	  add_events_file,
	  FOR_COUNTING },
	{ { "calibration", 0, "FILE", "take the latencies for EVENT:R from this file" },
	  set_calibration,
	  FOR_COUNTING },
	{ { "engine", 0, "NAME", "module, pair, timer, or auto: the first that works" },
	  set_engine,
	  FOR_SAMPLING | FOR_METRICS | FOR_DOCTOR | FOR_PUSH },
	{ { "interval", 0, "TIME", "the time that one batch covers" },
	  set_interval,
	  FOR_SAMPLING | FOR_PUSH },
	{ { 0 } },
};
