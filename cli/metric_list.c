#include "cli/metric_list.h"

#include "agent/pmu/counters.h"
#include "agent/pmu/cpus.h"
#include "agent/sampler/trigger.h"
#include "base/array.h"
#include "base/fields.h"

static json_t *strings(char *const *items, size_t n)
{
	json_t *list = json_array();

	for (size_t i = 0; i < n; i++)
		if (*items[i])
			json_array_append_new(list, json_string(items[i]));
	return list;
}

static json_t *outcome(const struct binding *b, const struct latency_sources *from)
{
	static const char *const statuses[] = { "available", "unavailable", "invalid" };
	json_auto_t *notes = json_array();
	g_autofree char *lack = binding_lack(b, from, notes);

	return json_pack("{ss so so* sO*}", "status",
			 statuses[lack ? MAX(b->status, METRIC_UNAVAILABLE) : b->status], "events",
			 strings((char **)b->events->pdata, b->events->len), "reason",
			 lack ? json_any_text(lack) : NULL, "latencies",
			 json_array_size(notes) ? notes : NULL);
}

static json_t *describe(const struct binding *b, const struct latency_sources *from)
{
	const struct metric *m = b->metric;
	g_autofree char *name = g_utf8_make_valid(m->name, -1);
	g_autofree char *origin = g_utf8_make_valid(m->origin ? m->origin : "built in", -1);
	json_t *json = json_pack("{ss}", "name", name);

	json_object_update_new(json, outcome(b, from));
	json_object_update_new(json, json_pack("{ss? ss* ss* so ss}", "formula", m->text, "unit",
					       m->unit && *m->unit ? m->unit : NULL, "description",
					       m->about, "groups",
					       strings(m->groups, g_strv_length(m->groups)),
					       "source", origin));
	return json;
}

/* One for each kind of core; -1 where none is online. */
static GArray *first_cpus(const GPtrArray *types)
{
	g_autoptr(GArray) online = NULL;
	GArray *first = ARRAY_OF(int);
	struct error unused;

	while (first->len < types->len)
		g_array_append_vals(first, &(int){ types->len > 1 ? -1 : 0 }, 1);
	if (cpus_read("", "online", &online, &unused) == 0)
		for (guint i = online->len; i-- > 0;) {
			int cpu = g_array_index(online, int, i);

			g_array_index(first, int, core_type_of(types, cpu)) = cpu;
		}
	return first;
}

/* A metric works if it does on any kind of core. */
static json_t *try_metric(const struct catalog *c, const char *name, const GArray *cpus,
			  enum engine engine)
{
	g_autoptr(GPtrArray) alone = g_ptr_array_new();
	json_auto_t *by_type = json_object();
	enum metric_status best = METRIC_INVALID;
	json_t *json = NULL;

	g_ptr_array_add(alone, (void *)name);
	for (guint type = 0; type < c->types->len; type++) {
		struct fit fit =
			counters_fit(g_array_index(cpus, int, type), engine_counters(engine));

		if (fit.cpu < 0)
			continue;

		g_autoptr(Schedule) s = schedule_make(c, type, alone, &fit);
		const struct binding *b = s->bindings->pdata[0];
		const struct core_type *core = c->types->pdata[type];
		struct latency_sources from = { NULL, { c->settings->calibration }, core->cpuid };

		json_object_set_new(by_type, core->pmu, outcome(b, &from));
		if (!json || b->status < best) {
			json_decref(json);
			json = describe(b, &from);
			best = b->status;
		}
	}
	if (c->types->len > 1)
		json_object_set(json, "core_types", by_type);
	return json;
}

json_t *metric_list(const struct catalog *c, const GPtrArray *names, enum engine engine)
{
	g_autoptr(GArray) cpus = first_cpus(c->types);
	json_t *list = json_array();

	for (guint i = 0; i < names->len; i++)
		json_array_append_new(list, try_metric(c, names->pdata[i], cpus, engine));
	return list;
}
