#include "collector/store/schedule.h"

#include <string.h>

static json_t *names_of(const struct batch_group *g)
{
	json_t *names = json_array();

	for (uint32_t i = 0; i < g->n_counters; i++)
		json_array_append_new(names, json_string(g->names[i]));
	return names;
}

json_t *schedule_group_json(const struct batch_group *g)
{
	return json_pack("{so sf}", "counters", names_of(g), "share", g->share);
}

/* Where cores are all alike, the CPU's model says what they are. */
static const char *name_core_type(const struct batch *b, const char *core_type)
{
	ARRAY_EACH(const struct batch_label, label, b->labels) {
		if (!*core_type && strcmp(label->name, "cpu_model") == 0)
			return label->value;
	}
	return core_type;
}

static void add_ways(const struct batch_group *g, json_t *sampled, json_t *unsampled)
{
	for (uint32_t i = 0; i < g->n_counters; i++) {
		if (g->ways[i].precision)
			json_object_set_new(sampled, g->names[i],
					    json_string(g->ways[i].precision));
		else if (g->ways[i].unsampled)
			json_object_set_new(unsampled, g->names[i],
					    json_string(g->ways[i].unsampled));
	}
}

static json_t *sheet_json(const struct batch_calibration *c)
{
	json_t *means = json_object();

	ARRAY_EACH(const struct batch_latency, l, c->latencies)
		json_object_set_new(means, l->event, json_real(l->mean));
	return json_pack("{ss ss so}", "file", c->file, "cpu", c->cpu, "means", means);
}

json_t *schedule_json(const struct batch *b, const char *core_type)
{
	json_t *groups = json_array(), *metrics = json_array(), *missing = json_object();
	json_t *sampled = json_object(), *unsampled = json_object();

	ARRAY_EACH(const struct batch_group, g, b->groups) {
		if (strcmp(g->core_type, core_type) != 0)
			continue;
		json_array_append_new(groups, schedule_group_json(g));
		add_ways(g, sampled, unsampled);
	}
	ARRAY_EACH(const struct batch_metric, m, b->metrics) {
		if (strcmp(m->core_type, core_type) == 0)
			json_array_append_new(metrics, json_pack("{ss ss ss ss}", "name", m->name,
								 "formula", m->formula, "unit",
								 m->unit, "reason", m->reason));
	}
	ARRAY_EACH(const struct batch_missing, m, b->missing)
		json_object_set_new(missing, m->name, json_string(m->reason));
	return json_pack("{ss so so so so so ss* so* ss*}", "core_type",
			 name_core_type(b, core_type), "groups", groups, "metrics", metrics,
			 "missing", missing, "sampled", sampled, "unsampled", unsampled, "cpuid",
			 *b->cpuid ? b->cpuid : NULL, "calibration",
			 *b->calibration.file ? sheet_json(&b->calibration) : NULL, "totals",
			 b->totals.names->len ? b->totals.shortfall : NULL);
}
