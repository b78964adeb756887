/* saccade metrics */
#include <sched.h>
#include <string.h>

#include "agent/sampler/trigger.h"
#include "base/fields.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/host_command.h"
#include "cli/metric_list.h"
#include "cli/table.h"
#include "collector/query/query.h"

#define INDENT 5

static const struct flag flags[] = {
	{ "config", 0, "FILE", "read an agent's settings from this YAML file" },
	{ 0 },
};

static void render_outcome(const json_t *outcome, const char *where, size_t width, GString *out)
{
	g_autofree char *events = join_texts(json_object_get(outcome, "events"), SIZE_MAX);

	if (*events)
		wrap_text(out, width, INDENT + 2, "%*s%sevents: %s", INDENT, "", where, events);
	if (*text_at(outcome, "reason"))
		wrap_text(out, width, INDENT + 2, "%*s%s%s: %s", INDENT, "", where,
			  text_at(outcome, "status"), text_at(outcome, "reason"));
}

static void render(const json_t *answer, size_t width, GString *out)
{
	const char *pmu;
	json_t *m, *outcome;
	size_t i;

	json_array_foreach(json_object_get(answer, "metrics"), i, m) {
		const char *unit = text_at(m, "unit"), *about = text_at(m, "description");

		wrap_text(out, width, INDENT, "%-3s  %s%s%s%s%s",
			  *text_at(m, "reason") ? "NO" : "ok", text_at(m, "name"),
			  *unit ? ", " : "", unit, *about ? ": " : "", about);
		if (!json_object_get(m, "core_types"))
			render_outcome(m, "", width, out);
		json_object_foreach(json_object_get(m, "core_types"), pmu, outcome) {
			g_autofree char *where = g_strconcat(pmu, " ", NULL);

			render_outcome(outcome, where, width, out);
		}
	}
}

/* Without privileges none passes, and each metric then says so. */
static int likely_engine(const struct settings *s, enum engine *engine, struct error *err)
{
	*engine = s->engine;
	if (s->engine != ENGINE_AUTO)
		return engine_check(s->engine, sched_getcpu(), err) < 0
			       ? error_wrap(err, -ENOTSUP, "engine %s", engine_names[s->engine])
			       : 0;
	*engine = ENGINE_MODULE;
	while (*engine < ENGINE_TIMER && engine_check(*engine, sched_getcpu(), err) < 0)
		++*engine;
	return 0;
}

static int list(const struct catalog *c, const GArray *given, json_t **answer)
{
	const GPtrArray *names = c->settings->metrics->len ? c->chosen : library_names(c->library);
	enum engine engine;
	struct error err;
	json_t *m;
	size_t i;

	if (likely_engine(c->settings, &engine, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	*answer = json_pack("{si ss so}", "schema", QUERY_SCHEMA, "engine", engine_names[engine],
			    "metrics", metric_list(c, names, engine));
	json_array_foreach(json_object_get(*answer, "metrics"), i, m) {
		if (strcmp(text_at(m, "status"), "invalid") == 0)
			log_warn("%s", text_at(m, "reason"));
	}
	return STATUS_DONE;
}

int metrics_main(int argc, char **argv)
{
	static const struct host_command command = {
		"saccade metrics",
		"Lists every metric with its events, and says whether it works on this host, or why not.",
		flags,
		FOR_METRICS,
		list,
		render,
	};

	return host_command_run(&command, argc, argv);
}
