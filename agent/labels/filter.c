#include "agent/labels/filter.h"

#include <string.h>

#include "base/array.h"

/*
 * The cgroup's own value for a rule's label, or NULL if that cannot settle the rule. Where a
 * setting can replace the label, an exclusion still holds for the cgroup that it names.
 */
static const char *cgroup_value(const struct settings *s, const struct rule *rule,
				const struct cgroup_labels *labels)
{
	const char *name = rule->test.name;

	if (rule->path)
		return NULL;
	if (settings_give_label(s, name) &&
	    (!rule->excludes || rule->test.negated || label_test_holds(&rule->test, "")))
		return NULL;
	if (strcmp(name, "container") == 0)
		return labels->container;
	if (strcmp(name, "pod") == 0)
		return labels->pod;
	return strcmp(name, "service") == 0 && *cgroup_service(labels) ? cgroup_service(labels)
								       : NULL;
}

struct filter_plan filter_plan(const struct settings *s)
{
	static const struct cgroup_labels any = { "unit", "container", "pod" };
	struct {
		guint paths, cgroup_labels, others;
	} included = { 0 }, excluded = { 0 }, *counts;

	ARRAY_EACH(const struct rule, rule, s->rules) {
		counts = rule->excludes ? &excluded : &included;
		if (rule->path)
			counts->paths++;
		else if (cgroup_value(s, rule, &any))
			counts->cgroup_labels++;
		else
			counts->others++;
	}

	struct filter_plan plan = {
		.has_paths = included.paths || excluded.paths,
		.needs_included_path =
			included.paths && !included.cgroup_labels && !included.others,
		.agent_judges =
			excluded.cgroup_labels || (included.cgroup_labels && !included.others),
	};
	plan.has_cgroup_rules = excluded.paths || plan.needs_included_path || plan.agent_judges;
	return plan;
}

uint32_t filter_match_path(const struct settings *s, const char *path)
{
	uint32_t matches = 0;

	ARRAY_EACH(const struct rule, rule, s->rules) {
		if (rule->path && g_str_has_prefix(path, rule->path))
			matches |= rule->excludes ? PATH_EXCLUDED : PATH_INCLUDED;
	}
	return matches;
}

/* The value for a rule's label, or NULL if it is not known yet. */
typedef const char *value_fn(const struct settings *s, const struct rule *rule, const void *ctx);

static bool could_keep(const struct settings *s, uint32_t matches, value_fn *fn, const void *ctx)
{
	bool has_inclusions = false, included = matches & PATH_INCLUDED;

	if (matches & PATH_EXCLUDED)
		return false;
	ARRAY_EACH(const struct rule, rule, s->rules) {
		has_inclusions |= !rule->excludes;
		if (rule->path || (included && !rule->excludes))
			continue;

		const char *value = fn(s, rule, ctx);
		if (!rule->excludes)
			included = !value || label_test_holds(&rule->test, value);
		else if (value && label_test_holds(&rule->test, value))
			return false;
	}
	return included || !has_inclusions;
}

static const char *from_cgroup(const struct settings *s, const struct rule *rule, const void *ctx)
{
	return cgroup_value(s, rule, ctx);
}

bool filter_admits(const struct settings *s, const struct cgroup_labels *labels, uint32_t matches)
{
	return could_keep(s, matches, from_cgroup, labels);
}

static const char *from_sample(const struct settings *s, const struct rule *rule, const void *ctx)
{
	const GPtrArray *labels = ctx;
	const char *fixed = g_hash_table_lookup(s->labels, rule->test.name);

	for (guint i = 0; !fixed && i < labels->len; i += 2)
		if (strcmp(labels->pdata[i], rule->test.name) == 0)
			return labels->pdata[i + 1];
	return fixed ? fixed : "";
}

bool filter_keeps(const struct settings *s, const GPtrArray *labels, uint32_t matches)
{
	return could_keep(s, matches, from_sample, labels);
}

bool filter_needs_pod(const struct settings *s, enum pod_knowledge known)
{
	ARRAY_EACH(const struct rule, rule, s->rules) {
		const char *name = rule->test.name;
		bool is_of_container =
			strcmp(name, "container") == 0 || strcmp(name, "version") == 0;

		if (settings_give_pod_label(s, name) &&
		    (known == POD_UNKNOWN || (known == POD_CONTAINER_UNKNOWN && is_of_container)))
			return true;
	}
	return false;
}
