/* The settings of whose work a sample is, and whose is left out. */
#include <string.h>

#include "base/text.h"
#include "settings/labeling.h"
#include "settings/table.h"

#define MAX_RULES 256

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

	return rc < 0 ? rc : setting_text(&s->host, value, err);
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

static int set_node(struct settings *s, const char *value, struct error *err)
{
	if (value[strspn(value, G_CSET_a_2_z G_CSET_DIGITS "-.")])
		return error_set(err, -EINVAL,
				 "'%s' cannot name a node; write it as `kubectl get nodes` does",
				 value);
	return setting_text(&s->node, value, err);
}

static int set_kubernetes_api(struct settings *s, const char *value, struct error *err)
{
	if (strchr(value, '@'))
		return error_set(err, -EINVAL,
				 "leave out the user; kubernetes-account has the token");
	return setting_check_url(value, "an API server's URL; write it like https://10.96.0.1:443",
				 err) < 0
		       ? -EINVAL
		       : setting_text(&s->kubernetes_api, value, err);
}

static int set_kubernetes_account(struct settings *s, const char *value, struct error *err)
{
	return setting_file(s, &s->kubernetes_account, value, err);
}

static int add_rule(struct settings *s, bool excludes, const char *value, struct error *err)
{
	struct rule rule;

	if (s->rules->len == MAX_RULES)
		return error_set(err, -EINVAL, "the limit is %d rules", MAX_RULES);
	if (rule_parse(value, &rule, err) < 0)
		return -EINVAL;
	rule.excludes = excludes;
	rule.place = setting_place(s, excludes ? "exclude" : "include");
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

const struct setting label_settings[] = {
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
	{ { 0 } },
};
