#include "settings/settings.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/labels.h"
#include "base/listen.h"
#include "base/mask.h"
#include "base/text.h"
#include "base/units.h"
#include "metrics/events.h"
#include "metrics/metric.h"
#include "settings/calibration.h"
#include "settings/labeling.h"
#include "settings/perf_json.h"

#define MAX_RULES 256
#define MAX_MENTIONS 256
#define MAX_TOTAL_EVENTS 12
#define MAX_NAME_BYTES 256
#define MAX_WINDOW_CYCLES 50000000
#define MIN_MEMORY_BYTES 0x1p25
#define MAX_MEMORY_BYTES 0x1p40
#define MIN_SPOOL_BYTES 0x1p14
#define MAX_SPOOL_BYTES 0x1p40
#define USUAL_SPOOL_BYTES (256 << 20)
#define USUAL_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"
#define USUAL_BUDGET 0.005
#define USUAL_MEMORY_BYTES (64 << 20)
#define CPUS_IN_USUAL_MEMORY 16
#define MEMORY_OF_A_CPU (512 << 10)

const char *const engine_names[] = { "auto", "module", "pair", "timer", NULL };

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

double settings_event_rate(const struct settings *s)
{
	return isnan(s->event_rate) ? s->rate : s->event_rate;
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

static char *place_of(const struct settings *s, const char *setting)
{
	if (s->file && s->line)
		return g_strdup_printf("%s, line %zu: %s", s->file, s->line, setting);
	return s->file ? g_strdup_printf("%s: %s", s->file, setting) : g_strdup(setting);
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

		struct mention mention = { g_string_free(name, FALSE), place_of(s, setting) };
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
	m->origin = place_of(s, "formula");
	g_ptr_array_add(s->definitions, g_steal_pointer(&m));
	return 0;
}

/* A settings file names other files from its own folder. */
static char *path_of(const struct settings *s, const char *value)
{
	g_autofree char *folder = s->file ? g_path_get_dirname(s->file) : NULL;

	return folder && !g_path_is_absolute(value) ? g_build_filename(folder, value, NULL)
						    : g_strdup(value);
}

static int add_metrics_file(struct settings *s, const char *value, struct error *err)
{
	g_autofree char *path = path_of(s, value);

	return perf_json_metrics(path, s->definitions, err);
}

static int add_events_file(struct settings *s, const char *value, struct error *err)
{
	g_autofree char *path = path_of(s, value);

	return perf_json_events(path, s->listed_events, err);
}

static int set_calibration(struct settings *s, const char *value, struct error *err)
{
	g_autofree char *path = path_of(s, value);

	json_decref(g_steal_pointer(&s->calibration));
	return calibration_read(path, &s->calibration, NULL, err);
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
	/* An agent that runs beside one pod may be given its name. */
	if (g_strv_contains(builtin_labels, pair[0]) && strcmp(pair[0], "pod") != 0)
		return error_set(err, -EINVAL, "Saccade sets the label '%s' itself; %s", pair[0],
				 strcmp(pair[0], "host") == 0 ? "use --host"
							      : "choose another name");
	g_hash_table_insert(s->labels, g_strdup(pair[0]), g_strdup(pair[1]));
	if (g_hash_table_size(s->labels) > SETTINGS_MAX_LABELS)
		return error_set(err, -EINVAL, "the limit is %d labels", SETTINGS_MAX_LABELS);
	return 0;
}

typedef int copy_parser(const char *text, struct env_label *out, struct error *err);

static int add_copies(struct settings *s, GArray *list, copy_parser *parse, const char *value,
		      struct error *err)
{
	g_auto(GStrv) parts = text_list(value);

	if (!*parts)
		return error_set(err, -EINVAL, "it is empty; name a %s or leave it out",
				 list == s->env_labels ? "variable" : "label");
	for (char **part = parts; *part; part++) {
		struct env_label e;

		if (s->env_labels->len + s->pod_labels->len == SETTINGS_MAX_ENV_LABELS)
			return error_set(err, -EINVAL,
					 "the limit is %d variables and labels of pods together",
					 SETTINGS_MAX_ENV_LABELS);
		if (parse(*part, &e, err) < 0)
			return -EINVAL;
		g_array_append_val(list, e);
	}
	return 0;
}

static int add_env_labels(struct settings *s, const char *value, struct error *err)
{
	return add_copies(s, s->env_labels, env_label_parse, value, err);
}

static int add_pod_labels(struct settings *s, const char *value, struct error *err)
{
	return add_copies(s, s->pod_labels, pod_label_parse, value, err);
}

static int add_rule(struct settings *s, bool excludes, const char *value, struct error *err)
{
	struct rule rule;

	if (s->rules->len == MAX_RULES)
		return error_set(err, -EINVAL, "the limit is %d rules", MAX_RULES);
	if (rule_parse(value, &rule, err) < 0)
		return -EINVAL;
	rule.excludes = excludes;
	rule.place = place_of(s, excludes ? "exclude" : "include");
	g_array_append_val(s->rules, rule);
	return 0;
}

static int add_inclusion(struct settings *s, const char *value, struct error *err)
{
	return add_rule(s, false, value, err);
}

static int add_exclusion(struct settings *s, const char *value, struct error *err)
{
	return add_rule(s, true, value, err);
}

static int check_url(const char *value, const char *wanted, struct error *err)
{
	g_autoptr(GUri) uri = g_uri_parse(value, G_URI_FLAGS_NONE, NULL);
	const char *scheme = uri ? g_uri_get_scheme(uri) : "";
	g_autofree char *shown = g_strdup(value);

	mask_passwords(shown);
	/* A query is no part of such a URL, and may be someone's try at giving a token. */
	shown[strcspn(shown, "?") + (strchr(shown, '?') != NULL)] = 0;
	if ((strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0) || !g_uri_get_host(uri) ||
	    !*g_uri_get_host(uri) || strpbrk(g_uri_get_host(uri), ", ") ||
	    strstr(g_uri_get_path(uri), "://") || g_uri_get_query(uri) || g_uri_get_fragment(uri))
		return error_set(err, -EINVAL, "'%s' is not %s", shown, wanted);
	return 0;
}

static int check_collector(const char *value, struct error *err)
{
	return check_url(value,
			 "a collector's URL; write it like http://127.0.0.1:7470, and several with "
			 "commas between",
			 err);
}

static int set_collector(struct settings *s, const char *value, struct error *err)
{
	g_auto(GStrv) urls = text_urls(value);

	for (char **url = urls; *url; url++)
		if (check_collector(*url, err) < 0)
			return -EINVAL;
	return !*urls ? check_collector(value, err) : replace(&s->collector, value, err);
}

static int set_listen(struct settings *s, const char *value, struct error *err)
{
	int rc = listen_check(value, err);

	return rc < 0 ? rc : replace(&s->listen, value, err);
}

static int set_state_dir(struct settings *s, const char *value, struct error *err)
{
	return replace(&s->state_dir, value, err);
}

static int set_spool_size(struct settings *s, const char *value, struct error *err)
{
	double bytes;
	int rc = parse_bytes(value, &bytes, err);

	if (rc < 0)
		return rc;
	if (bytes < MIN_SPOOL_BYTES || bytes > MAX_SPOOL_BYTES)
		return error_set(err, -EINVAL, "%s is out of range; use 16KiB to 1024GiB", value);
	s->spool_bytes = (uint64_t)bytes;
	return 0;
}

static int replace_path(const struct settings *s, char **field, const char *value,
			struct error *err)
{
	g_autofree char *path = path_of(s, value);

	return replace(field, *value ? path : "", err);
}

static int set_token_file(struct settings *s, const char *value, struct error *err)
{
	return replace_path(s, &s->token_file, value, err);
}

static int set_ca_file(struct settings *s, const char *value, struct error *err)
{
	return replace_path(s, &s->ca_file, value, err);
}

static int set_cert_file(struct settings *s, const char *value, struct error *err)
{
	return replace_path(s, &s->cert_file, value, err);
}

static int set_key_file(struct settings *s, const char *value, struct error *err)
{
	return replace_path(s, &s->key_file, value, err);
}

static int set_node(struct settings *s, const char *value, struct error *err)
{
	if (value[strspn(value, G_CSET_a_2_z G_CSET_DIGITS "-.")])
		return error_set(err, -EINVAL,
				 "'%s' cannot name a node; write it as `kubectl get nodes` does",
				 value);
	return replace(&s->node, value, err);
}

static int set_kubernetes_api(struct settings *s, const char *value, struct error *err)
{
	if (strchr(value, '@'))
		return error_set(err, -EINVAL,
				 "leave out the user; kubernetes-account has the token");
	return check_url(value, "an API server's URL; write it like https://10.96.0.1:443", err) < 0
		       ? -EINVAL
		       : replace(&s->kubernetes_api, value, err);
}

static int set_kubernetes_account(struct settings *s, const char *value, struct error *err)
{
	return replace_path(s, &s->kubernetes_account, value, err);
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
	double bytes;
	int rc = parse_bytes(value, &bytes, err);

	if (rc < 0)
		return rc;
	if (bytes < MIN_MEMORY_BYTES || bytes > MAX_MEMORY_BYTES)
		return error_set(err, -EINVAL, "%s is out of range; use 32MiB to 1024GiB", value);
	s->memory_limit = (uint64_t)bytes;
	return 0;
}

/* A flag is on by being there, and so has no value. */
static int parse_switch(const struct settings *s, const char *value, bool *out, struct error *err)
{
	g_autofree char *word = g_ascii_strdown(value, -1);

	*out = !s->file || g_strv_contains((const char *[]){ "true", "yes", "on", NULL }, word);
	if (*out || g_strv_contains((const char *[]){ "false", "no", "off", NULL }, word))
		return 0;
	return error_set(err, -EINVAL, "cannot read '%s'; write true or false", value);
}

static int set_pause(struct settings *s, const char *value, struct error *err)
{
	return parse_switch(s, value, &s->pause, err);
}

static int set_totals(struct settings *s, const char *value, struct error *err)
{
	return parse_switch(s, value, &s->totals, err);
}

static int set_refuse_pushes(struct settings *s, const char *value, struct error *err)
{
	return parse_switch(s, value, &s->refuses_pushes, err);
}

void settings_add_ceilings(struct settings *s)
{
	s->budget = (struct budget){ USUAL_BUDGET, false };
	s->memory_limit = SETTINGS_USUAL_MEMORY;
}

static uint64_t usual_memory(unsigned int cpus)
{
	return USUAL_MEMORY_BYTES +
	       (uint64_t)(MAX(cpus, CPUS_IN_USUAL_MEMORY) - CPUS_IN_USUAL_MEMORY) * MEMORY_OF_A_CPU;
}

uint64_t settings_memory_limit(const struct settings *s, unsigned int cpus)
{
	return s->memory_limit == SETTINGS_USUAL_MEMORY ? usual_memory(cpus) : s->memory_limit;
}

uint64_t settings_memory(const struct settings *s, unsigned int cpus)
{
	return s->memory_limit ? settings_memory_limit(s, cpus) : usual_memory(cpus);
}

#define FOR_SAMPLING (FOR_AGENT | FOR_RECORD)
#define FOR_COUNTING (FOR_SAMPLING | FOR_METRICS | FOR_STAT)

static const struct setting {
	struct flag flag;
	int (*set)(struct settings *s, const char *value, struct error *err);
	unsigned int audience;
} table[] = {
	{ { "collector", 0, "URL,..", "where to send batches; after a failure, to the next" },
	  set_collector,
	  FOR_AGENT },
	{ { "listen", 0, "HOST:PORT", "serve /metrics and /healthz here" }, set_listen, FOR_AGENT },
	{ { "state-dir", 0, "DIR", "keep batches here until the collector has them" },
	  set_state_dir,
	  FOR_AGENT },
	{ { "spool-size", 0, "SIZE", "the most that may wait; the oldest go first (256MiB)" },
	  set_spool_size,
	  FOR_AGENT },
	{ { "token-file", 0, "FILE", "send the ingest token in this file" },
	  set_token_file,
	  FOR_AGENT },
	{ { "ca-file", 0, "FILE", "trust these certificates instead of the system's" },
	  set_ca_file,
	  FOR_AGENT },
	{ { "cert-file", 0, "FILE", "show the collector this client certificate" },
	  set_cert_file,
	  FOR_AGENT },
	{ { "key-file", 0, "FILE", "its private key, if that is not in the same file" },
	  set_key_file,
	  FOR_AGENT },
	{ { "refuse-pushes", 0, NULL, "take no settings from the collector" },
	  set_refuse_pushes,
	  FOR_AGENT },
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
	{ { "host", 0, "NAME", "the host label (this host's name)" }, set_host, FOR_SAMPLING },
	{ { "label", 0, "K=V", "add a label to all samples; may be repeated" },
	  add_label,
	  FOR_SAMPLING },
	{ { "env-label", 0, "[K=]VAR", "copy a process's variable into a label; may be repeated" },
	  add_env_labels,
	  FOR_SAMPLING },
	{ { "kubernetes-node", 0, "NAME", "label samples by the pods of this node" },
	  set_node,
	  FOR_AGENT },
	{ { "kubernetes-api", 0, "URL", "the API server (that of the agent's own pod)" },
	  set_kubernetes_api,
	  FOR_AGENT },
	{ { "kubernetes-account", 0, "DIR", "with its `token` and `ca.crt` (the pod's own)" },
	  set_kubernetes_account,
	  FOR_AGENT },
	{ { "pod-label", 0, "[K=]KEY", "copy a pod's label into a label; may be repeated" },
	  add_pod_labels,
	  FOR_AGENT },
	{ { "include", 0, "K=V", "keep only this label, or cgroup=PATH; may be repeated" },
	  add_inclusion,
	  FOR_SAMPLING | FOR_PUSH },
	{ { "exclude", 0, "K=V", "leave out this label, or cgroup=PATH; may be repeated" },
	  add_exclusion,
	  FOR_SAMPLING | FOR_PUSH },
};

struct flag *settings_flags(enum audience audience)
{
	struct flag *flags = g_new0(struct flag, G_N_ELEMENTS(table) + 1), *next = flags;

	for (size_t i = 0; i < G_N_ELEMENTS(table); i++)
		if (table[i].audience & audience)
			*next++ = table[i].flag;
	return flags;
}

bool settings_is_list(const char *name)
{
	static const char *const lists[] = { "events",       "metrics",      "label",     "formula",
					     "metrics-file", "events-file",  "env-label", "include",
					     "exclude",      "total-events", "pod-label", NULL };

	return g_strv_contains(lists, name);
}

static void clear_given(void *given)
{
	g_free(((struct given *)given)->value);
	g_free(((struct given *)given)->file);
}

static void clear_mention(void *mention)
{
	g_free(((struct mention *)mention)->name);
	g_free(((struct mention *)mention)->place);
}

void settings_init(struct settings *s)
{
	*s = (struct settings){
		.rate = 19,
		.event_rate = NAN,
		.interval_ns = 10 * SECOND,
		.spool_bytes = USUAL_SPOOL_BYTES,
		.events = ARRAY_OF(struct mention),
		.metrics = ARRAY_OF(struct mention),
		.total_events = ARRAY_OF(struct mention),
		.definitions = g_ptr_array_new_with_free_func((GDestroyNotify)metric_free),
		.listed_events = g_ptr_array_new_with_free_func((GDestroyNotify)listed_event_free),
		.labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.env_labels = ARRAY_OF(struct env_label),
		.pod_labels = ARRAY_OF(struct env_label),
		.kubernetes_account = g_strdup(USUAL_ACCOUNT),
		.rules = ARRAY_OF(struct rule),
		.given = ARRAY_OF(struct given),
	};
	g_array_set_clear_func(s->given, clear_given);
	g_array_set_clear_func(s->env_labels, env_label_clear);
	g_array_set_clear_func(s->pod_labels, env_label_clear);
	g_array_set_clear_func(s->rules, rule_clear);
	g_array_set_clear_func(s->events, clear_mention);
	g_array_set_clear_func(s->metrics, clear_mention);
	g_array_set_clear_func(s->total_events, clear_mention);
}

void settings_clear(struct settings *s)
{
	if (!s->events)
		return;
	g_array_unref(s->events);
	g_array_unref(s->metrics);
	g_array_unref(s->total_events);
	json_decref(s->calibration);
	g_ptr_array_unref(s->definitions);
	g_ptr_array_unref(s->listed_events);
	g_hash_table_unref(s->labels);
	g_array_unref(s->env_labels);
	g_array_unref(s->pod_labels);
	g_free(s->node);
	g_free(s->kubernetes_api);
	g_free(s->kubernetes_account);
	g_array_unref(s->rules);
	g_array_unref(s->given);
	g_free(s->host);
	g_free(s->collector);
	g_free(s->listen);
	g_free(s->state_dir);
	g_free(s->token_file);
	g_free(s->ca_file);
	g_free(s->cert_file);
	g_free(s->key_file);
	*s = (struct settings){ 0 };
}

static void note_given(struct settings *s, const char *name, const char *value)
{
	g_array_append_vals(
		s->given, &(struct given){ name, g_strdup(value), g_strdup(s->file), s->line }, 1);
}

static int set(struct settings *s, const struct setting *setting, const char *value,
	       struct error *err)
{
	const char *name = setting->flag.name;

	/* Before its value is looked at, which may open a file. */
	if (s->is_push && !(setting->audience & FOR_PUSH))
		return error_set(err, -EINVAL,
				 "%s cannot be pushed: a push names no file, address, variable or "
				 "label; set it on each host",
				 name);

	int rc = value ? setting->set(s, value, err) : 0;

	if (rc < 0)
		return error_wrap(err, rc, "%s", name);
	note_given(s, name, value);
	return 0;
}

int settings_set(struct settings *s, const char *name, const char *value, struct error *err)
{
	const char *names[G_N_ELEMENTS(table) + 1] = { 0 }, **next = names;

	for (size_t i = 0; i < G_N_ELEMENTS(table); i++) {
		if (strcmp(table[i].flag.name, name) == 0)
			return set(s, &table[i], value, err);
		if (!s->is_push || (table[i].audience & FOR_PUSH))
			*next++ = table[i].flag.name;
	}
	g_autofree char *hint = text_suggest(name, names);
	return error_set(err, -EINVAL, "unknown setting '%s'; %s", name, hint);
}

void settings_copy(struct settings *to, const struct settings *from)
{
	static const char *const shared[] = { "formula", "metrics-file", "events-file",
					      "calibration", NULL };
	struct error unused;

	settings_init(to);
	to->budget = from->budget;
	to->memory_limit = from->memory_limit;
	ARRAY_EACH(const struct given, g, from->given) {
		to->file = g->file;
		to->line = g->line;
		if (g_strv_contains(shared, g->name))
			note_given(to, g->name, g->value);
		else
			settings_set(to, g->name, g->value, &unused);
	}
	to->file = NULL;
	to->calibration = json_incref(from->calibration);
	for (guint i = 0; i < from->definitions->len; i++)
		g_ptr_array_add(to->definitions, metric_share(from->definitions->pdata[i]));
	g_ptr_array_unref(to->listed_events);
	to->listed_events = g_ptr_array_ref(from->listed_events);
}

void settings_replace(struct settings *s, const char *name)
{
	GArray *list = strcmp(name, "events") == 0         ? s->events
		       : strcmp(name, "metrics") == 0      ? s->metrics
		       : strcmp(name, "total-events") == 0 ? s->total_events
							   : NULL;

	if (!list)
		return;
	g_array_set_size(list, 0);
	for (guint i = s->given->len; i-- > 0;)
		if (strcmp(ARRAY_AT(s->given, struct given, i)->name, name) == 0)
			g_array_remove_index(s->given, i);
}

int settings_apply_flags(struct settings *s, const GArray *flags, struct error *err)
{
	g_autofree struct flag *known = settings_flags(FOR_AGENT);

	ARRAY_EACH(const struct param, p, flags)
		settings_replace(s, p->name);
	ARRAY_EACH(const struct param, p, flags) {
		if (flags_include(known, p->name) && settings_set(s, p->name, p->value, err) < 0)
			return -EINVAL;
	}
	return 0;
}

int settings_check(const struct settings *s, struct error *err)
{
	double longest_ns = SETTINGS_MAX_DUTY * SECOND / s->rate;

	if ((double)s->window_ns > longest_ns)
		return error_set(
			err, -EINVAL,
			"a window of %s does not fit %g times a second; lower the rate, or "
			"use a window of at most %s",
			format_duration((double)s->window_ns).text, s->rate,
			format_duration(longest_ns).text);
	if (s->window_cycles && s->engine == ENGINE_TIMER)
		return error_set(err, -EINVAL,
				 "the timer engine cannot end a window after a number of cycles; "
				 "give a time, like 100us");
	if (s->pod_labels->len && !s->node)
		return error_set(err, -EINVAL,
				 "pod-label needs to know the node; add kubernetes-node");
	if (s->key_file && !s->cert_file)
		return error_set(err, -EINVAL, "key-file needs its certificate; add cert-file");
	ARRAY_EACH(const struct rule, rule, s->rules) {
		if (s->totals && !rule->path && strcmp(rule->test.name, "thread") == 0)
			return error_set(
				err, -EINVAL,
				"%s: totals are of whole processes, and cannot leave a thread out; drop one of the two",
				rule->place);
	}
	return labeling_check(s, err);
}
