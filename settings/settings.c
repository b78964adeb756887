#include "settings/settings.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "metrics/events.h"
#include "metrics/metric.h"
#include "settings/labeling.h"
#include "settings/table.h"

#define USUAL_SPOOL_BYTES (256 << 20)
#define USUAL_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"
#define USUAL_BUDGET 0.005
#define USUAL_MEMORY_BYTES (64 << 20)
#define CPUS_IN_USUAL_MEMORY 16
#define MEMORY_OF_A_CPU (512 << 10)

const char *const engine_names[] = { "auto", "module", "pair", "timer", NULL };

double settings_event_rate(const struct settings *s)
{
	return isnan(s->event_rate) ? s->rate : s->event_rate;
}

const char *settings_host(const struct settings *s)
{
	return s->host ? s->host : g_get_host_name();
}

double budget_in_cores(struct budget b, unsigned int cpus)
{
	return b.in_cores ? b.amount : b.amount * cpus;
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

static const struct setting *const tables[] = { delivery_settings, sampling_settings,
						label_settings };

struct flag *settings_flags(enum audience audience)
{
	GArray *flags = g_array_new(TRUE, TRUE, sizeof(struct flag));

	for (size_t t = 0; t < G_N_ELEMENTS(tables); t++)
		for (const struct setting *setting = tables[t]; setting->set; setting++)
			if (setting->audience & audience)
				g_array_append_val(flags, setting->flag);
	return (struct flag *)(void *)g_array_free(flags, FALSE);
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
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	for (size_t t = 0; t < G_N_ELEMENTS(tables); t++) {
		for (const struct setting *setting = tables[t]; setting->set; setting++) {
			if (strcmp(setting->flag.name, name) == 0)
				return set(s, setting, value, err);
			if (!s->is_push || (setting->audience & FOR_PUSH))
				g_ptr_array_add(names, (char *)setting->flag.name);
		}
	}
	g_ptr_array_add(names, NULL);

	g_autofree char *hint = text_suggest(name, (const char *const *)names->pdata);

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
