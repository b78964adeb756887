#include "settings/settings.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/labels.h"
#include "base/text.h"
#include "base/units.h"
#include "metrics/events.h"
#include "metrics/metric.h"

#define MAX_USER_LABELS 32

static int replace(char **field, const char *value, struct error *err)
{
	if (!*value)
		return error_set(err, -EINVAL, "it is empty; give it a value or leave it out");
	g_free(*field);
	*field = g_strdup(value);
	return 0;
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

static int set_rate(struct settings *s, const char *value, struct error *err)
{
	static const struct unit units[] = { { "", 1 },       { "Hz", 1 },     { "hz", 1 },
					     { "kHz", 1000 }, { "khz", 1000 }, { 0 } };
	double rate;
	int rc = parse_quantity(value, units, "19 or 499Hz", &rate, NULL, err);

	if (rc < 0)
		return rc;
	if (rate < SETTINGS_MIN_RATE || rate > SETTINGS_MAX_RATE)
		return error_set(err, -EINVAL, "%s is out of range; use %g to %d", value,
				 SETTINGS_MIN_RATE, SETTINGS_MAX_RATE);
	s->rate = rate;
	return 0;
}

static int set_window(struct settings *s, const char *value, struct error *err)
{
	if (g_str_has_suffix(value, "cycles"))
		return error_set(err, -EINVAL,
				 "the timer engine cannot end a window after a number of cycles; "
				 "give a time, like 100us");
	return duration_within(value, 10 * US, 10 * MS, &s->window_ns, err);
}

static int set_interval(struct settings *s, const char *value, struct error *err)
{
	return duration_within(value, 100 * MS, 10 * MINUTE, &s->interval_ns, err);
}

static int check_engine(struct settings *s, const char *value, struct error *err)
{
	static const char *const engines[] = { "auto", "timer", NULL };

	if (!g_strv_contains(engines, value)) {
		g_autofree char *hint = text_suggest(value, engines);

		return error_set(err, -EINVAL, "there is no engine '%s'; %s", value, hint);
	}
	return 0;
}

static void add_once(GPtrArray *set, const void *item)
{
	if (!g_ptr_array_find(set, item, NULL))
		g_ptr_array_add(set, (void *)item);
}

static int add_events(struct settings *s, const char *value, struct error *err)
{
	g_auto(GStrv) names = text_list(value);

	for (char **name = names; *name; name++) {
		const struct event *event;
		int rc = event_find(*name, &event, err);

		if (rc < 0)
			return rc;
		add_once(s->events, event);
	}
	return *names ? 0 : error_set(err, -EINVAL, "it names no event; try page-faults");
}

static int add_metrics(struct settings *s, const char *value, struct error *err)
{
	g_auto(GStrv) names = text_list(value);

	for (char **name = names; *name; name++) {
		if (!metric_find(*name)) {
			g_autofree const char **known = metric_names();
			g_autofree char *hint = text_suggest(*name, known);

			return error_set(err, -EINVAL, "unknown metric '%s'; %s", *name, hint);
		}
		add_once(s->metrics, metric_find(*name));
	}
	return *names ? 0 : error_set(err, -EINVAL, "it names no metric; try ipc");
}

static int check_label_value(const char *value, struct error *err)
{
	if (!*value || strlen(value) > LABEL_MAX_VALUE || !g_utf8_validate(value, -1, NULL))
		return error_set(err, -EINVAL, "a label's value must be 1 to %d bytes of UTF-8",
				 LABEL_MAX_VALUE);
	return 0;
}

static int set_host(struct settings *s, const char *value, struct error *err)
{
	int rc = check_label_value(value, err);

	return rc < 0 ? rc : replace(&s->host, value, err);
}

static int add_label(struct settings *s, const char *value, struct error *err)
{
	g_auto(GStrv) pair = g_strsplit(value, "=", 2);

	if (g_strv_length(pair) != 2)
		return error_set(err, -EINVAL, "'%s' has no value; write it like region=eu", value);
	if (label_check_name(g_strstrip(pair[0]), err) < 0 ||
	    check_label_value(g_strstrip(pair[1]), err) < 0)
		return -EINVAL;
	if (g_strv_contains(builtin_labels, pair[0]))
		return error_set(err, -EINVAL, "Saccade sets the label '%s' itself; %s", pair[0],
				 strcmp(pair[0], "host") == 0 ? "use --host"
							      : "choose another name");
	g_hash_table_insert(s->labels, g_strdup(pair[0]), g_strdup(pair[1]));
	if (g_hash_table_size(s->labels) > MAX_USER_LABELS)
		return error_set(err, -EINVAL, "the limit is %d labels", MAX_USER_LABELS);
	return 0;
}

static int set_collector(struct settings *s, const char *value, struct error *err)
{
	g_autoptr(GUri) uri = g_uri_parse(value, G_URI_FLAGS_NONE, NULL);
	const char *scheme = uri ? g_uri_get_scheme(uri) : "";

	if ((strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0) || !g_uri_get_host(uri) ||
	    !*g_uri_get_host(uri) || g_uri_get_query(uri) || g_uri_get_fragment(uri))
		return error_set(
			err, -EINVAL,
			"'%s' is not a collector's URL; write it like http://127.0.0.1:7470",
			value);
	return replace(&s->collector, value, err);
}

static int set_state_dir(struct settings *s, const char *value, struct error *err)
{
	return replace(&s->state_dir, value, err);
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

static const struct setting {
	struct flag flag;
	int (*set)(struct settings *s, const char *value, struct error *err);
	bool agent_only;
} table[] = {
	{ { "collector", 0, "URL", "where to send batches" }, set_collector, true },
	{ { "state-dir", 0, "DIR", "keep batches here that are unsent at exit" },
	  set_state_dir,
	  true },
	{ { "budget", 0, "COST", "lower the rate to stay under 0.5% or 0.2cores" },
	  set_budget,
	  true },
	{ { "rate", 0, "HZ", "windows a second on each busy CPU" }, set_rate },
	{ { "window", 0, "TIME", "a window's length (from the measured probe effect)" },
	  set_window },
	{ { "events", 'e', "EVENT,..", "also count these events" }, add_events },
	{ { "metrics", 'M', "METRIC,..", "count for these, not the usual three" }, add_metrics },
	{ { "engine", 0, "NAME", "how to alternate periods: timer or auto" }, check_engine },
	{ { "interval", 0, "TIME", "the time that one batch covers" }, set_interval },
	{ { "host", 0, "NAME", "the host label (this host's name)" }, set_host },
	{ { "label", 0, "K=V", "add a label to all samples; may be repeated" }, add_label },
};

struct flag *settings_flags(bool for_agent)
{
	struct flag *flags = g_new0(struct flag, G_N_ELEMENTS(table) + 1), *next = flags;

	for (size_t i = 0; i < G_N_ELEMENTS(table); i++)
		if (for_agent || !table[i].agent_only)
			*next++ = table[i].flag;
	return flags;
}

void settings_init(struct settings *s)
{
	*s = (struct settings){
		.rate = 19,
		.interval_ns = 10 * SECOND,
		.events = g_ptr_array_new(),
		.metrics = g_ptr_array_new(),
		.labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
	};
}

void settings_clear(struct settings *s)
{
	if (!s->events)
		return;
	g_ptr_array_unref(s->events);
	g_ptr_array_unref(s->metrics);
	g_hash_table_unref(s->labels);
	g_free(s->host);
	g_free(s->collector);
	g_free(s->state_dir);
	*s = (struct settings){ 0 };
}

int settings_set(struct settings *s, const char *name, const char *value, struct error *err)
{
	const char *names[G_N_ELEMENTS(table) + 1] = { 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(table); i++) {
		if (strcmp(table[i].flag.name, name) == 0) {
			int rc = table[i].set(s, value, err);

			return rc < 0 ? error_wrap(err, rc, "%s", name) : 0;
		}
		names[i] = table[i].flag.name;
	}
	g_autofree char *hint = text_suggest(name, names);
	return error_set(err, -EINVAL, "unknown setting '%s'; %s", name, hint);
}

int settings_apply_flags(struct settings *s, const GArray *flags, struct error *err)
{
	g_autofree struct flag *known = settings_flags(true);

	if (params_get(flags, "events"))
		g_ptr_array_set_size(s->events, 0);
	if (params_get(flags, "metrics"))
		g_ptr_array_set_size(s->metrics, 0);
	ARRAY_EACH(const struct param, p, flags) {
		if (flags_include(known, p->name) && settings_set(s, p->name, p->value, err) < 0)
			return -EINVAL;
	}
	return 0;
}

static void want(GPtrArray *events, const char *name)
{
	const struct event *event;
	struct error err;

	if (name && event_find(name, &event, &err) == 0)
		add_once(events, event);
}

GPtrArray *settings_wanted_events(const struct settings *s)
{
	GPtrArray *events = g_ptr_array_copy(s->events, NULL, NULL);

	for (const struct metric *m = builtin_metrics; m->name; m++) {
		if (s->metrics->len ? g_ptr_array_find(s->metrics, m, NULL) : m->standard) {
			want(events, m->denominator);
			want(events, m->numerator);
		}
	}
	want(events, "page-faults");
	return events;
}

int settings_check(const struct settings *s, struct error *err)
{
	g_autoptr(GPtrArray) events = settings_wanted_events(s);
	double longest_ns = SETTINGS_MAX_DUTY * SECOND / s->rate;

	if ((double)s->window_ns > longest_ns)
		return error_set(
			err, -EINVAL,
			"a window of %s does not fit %g times a second; lower the rate, or "
			"use a window of at most %s",
			format_duration((double)s->window_ns).text, s->rate,
			format_duration(longest_ns).text);
	if (events->len > SETTINGS_MAX_EVENTS)
		return error_set(err, -EINVAL,
				 "these events and metrics need %u counters, and the limit is %d; "
				 "name fewer",
				 events->len, SETTINGS_MAX_EVENTS);
	return 0;
}
