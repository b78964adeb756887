#include "settings/labeling.h"

#include <string.h>

#include "base/array.h"
#include "base/text.h"

#define CGROUP_MOUNT "/sys/fs/cgroup/"
#define COMMAND_BYTES 15

static int parse_path(struct rule *rule, struct error *err)
{
	const char *value = rule->test.value;

	if (rule->test.negated || rule->test.regex)
		return error_set(err, -EINVAL,
				 "a cgroup takes only =, which covers all that is below it too");
	if (*value != '/')
		return error_set(err, -EINVAL,
				 "'%s' is not a cgroup's whole path; write it like "
				 "cgroup=/system.slice/vault.service",
				 value);

	g_autofree char *plain = g_canonicalize_filename(value + strspn(value, "/"), "/");
	rule->path = g_strconcat(plain, plain[1] ? "/" : "", NULL);
	if (g_str_has_prefix(rule->path, CGROUP_MOUNT))
		return error_set(err, -EINVAL,
				 "'%s' includes where cgroups are mounted; write the path as "
				 "/proc/PID/cgroup shows it",
				 value);
	if (strpbrk(value, "*?"))
		return error_set(err, -EINVAL,
				 "'%s' has a wildcard; a path covers all that is below it", value);
	if (strlen(rule->path) > SETTINGS_MAX_PATH_BYTES)
		return error_set(err, -EINVAL, "the limit for a cgroup's path is %d bytes",
				 SETTINGS_MAX_PATH_BYTES - 1);
	return 0;
}

/* An exclusion that can never match would fail in silence. */
static int check_value(struct label_test *test, struct error *err)
{
	const char *comma = strchr(test->value, ',');
	size_t len = strlen(test->value);
	bool is_hex = strspn(test->value, HEX_DIGITS) == len;
	bool is_container = strcmp(test->name, "container") == 0;

	if (*test->value == '=' || (comma && strchr(comma, '=')))
		return error_set(err, -EINVAL,
				 "'%s' is not one value; write K=V, and give each rule by itself",
				 test->value);
	if ((is_container && is_hex && len > CONTAINER_ID_LEN) ||
	    (strcmp(test->name, "service") == 0 && is_hex && len == CONTAINER_FULL_ID_LEN))
		test->value[CONTAINER_ID_LEN] = 0;
	if (len > COMMAND_BYTES &&
	    (strcmp(test->name, "process") == 0 || strcmp(test->name, "thread") == 0))
		return error_set(err, -EINVAL, "the kernel keeps %d bytes of a name; write '%.*s'",
				 COMMAND_BYTES, COMMAND_BYTES, test->value);
	return 0;
}

int rule_parse(const char *text, struct rule *out, struct error *err)
{
	struct rule rule = { 0 };
	int rc = label_test_parse(text, &rule.test, err);

	if (rc == 0 && !rule.test.regex) {
		g_strstrip(rule.test.value);
		rc = check_value(&rule.test, err);
	}
	if (rc == 0 && strcmp(rule.test.name, "cgroup") == 0)
		rc = parse_path(&rule, err);
	if (rc == 0)
		*out = rule;
	else
		rule_clear(&rule);
	return rc;
}

/* Of "SOURCE" or "LABEL=SOURCE". False if the source has other characters than these. */
static bool split_copy(const char *text, const char *marks, struct env_label *out)
{
	const char *equals = strchr(text, '=');
	g_autofree char *allowed =
		g_strconcat(G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, marks, NULL);

	out->label = g_strstrip(g_strndup(text, strcspn(text, "=")));
	out->variable = g_strstrip(g_strdup(equals ? equals + 1 : text));
	return *out->variable && !out->variable[strspn(out->variable, allowed)];
}

/* A workload must not pass for another host or container. */
static bool is_reserved(const char *label)
{
	return (g_strv_contains(builtin_labels, label) && strcmp(label, "service") != 0) ||
	       strcmp(label, "core_type") == 0;
}

static bool is_of_api_server(const char *label)
{
	return g_strv_contains((const char *[]){ "namespace", "workload", "workload_kind", NULL },
			       label);
}

int env_label_parse(const char *text, struct env_label *out, struct error *err)
{
	int rc = split_copy(text, "_.-", out)
			 ? label_check_name(out->label, err)
			 : error_set(err, -EINVAL,
				     "'%s' names no variable; write it like OTEL_SERVICE_NAME or "
				     "service=DD_SERVICE",
				     text);

	if (rc == 0 && is_reserved(out->label) && strcmp(out->label, "pod") != 0)
		rc = error_set(err, -EINVAL,
			       "a process may not set the label '%s'; choose another name",
			       out->label);
	if (rc < 0)
		env_label_clear(out);
	return rc;
}

int pod_label_parse(const char *text, struct env_label *out, struct error *err)
{
	int rc = split_copy(text, "_.-/", out)
			 ? label_check_name(out->label, err)
			 : error_set(err, -EINVAL,
				     "'%s' names no label of a pod; write it like team or "
				     "app=app.kubernetes.io/name",
				     text);

	if (rc == 0 && (is_reserved(out->label) || is_of_api_server(out->label)))
		rc = error_set(err, -EINVAL,
			       "a pod may not set the label '%s'; choose another name", out->label);
	if (rc < 0)
		env_label_clear(out);
	return rc;
}

static bool has_label(const GArray *copies, const char *name)
{
	ARRAY_EACH(const struct env_label, e, copies) {
		if (strcmp(e->label, name) == 0)
			return true;
	}
	return false;
}

bool settings_give_pod_label(const struct settings *s, const char *name)
{
	return s->node && !g_hash_table_contains(s->labels, name) &&
	       (g_strv_contains(kubernetes_labels, name) || has_label(s->pod_labels, name));
}

bool settings_give_label(const struct settings *s, const char *name)
{
	return has_label(s->env_labels, name) || g_hash_table_contains(s->labels, name) ||
	       settings_give_pod_label(s, name);
}

static char *suggest_label(const struct settings *s, const char *name)
{
	g_autoptr(GPtrArray) known = g_ptr_array_new();
	g_autoptr(GList) fixed = g_hash_table_get_keys(s->labels);

	g_ptr_array_add(known, "cgroup");
	for (const char *const *label = builtin_labels; *label; label++)
		g_ptr_array_add(known, (char *)*label);
	for (const GList *label = fixed; label; label = label->next)
		g_ptr_array_add(known, label->data);
	ARRAY_EACH(const struct env_label, e, s->env_labels)
		g_ptr_array_add(known, e->label);
	ARRAY_EACH(const struct env_label, e, s->pod_labels)
		g_ptr_array_add(known, e->label);
	for (const char *const *label = kubernetes_labels; s->node && *label; label++)
		if (!g_strv_contains(builtin_labels, *label))
			g_ptr_array_add(known, (char *)*label);
	g_ptr_array_add(known, NULL);
	return text_suggest(name, (const char *const *)known->pdata);
}

static int check_rule(const struct settings *s, const struct rule *rule, struct error *err)
{
	const char *name = rule->test.name, *value = rule->test.value;

	if (rule->path || settings_give_label(s, name) || strcmp(name, "core_type") == 0)
		return 0;
	if (strcmp(name, "pod") == 0 && !rule->test.regex && value[strspn(value, HEX_DIGITS "-")])
		return error_set(err, -EINVAL, "'%s' is not a pod's UID; see its metadata.uid",
				 value);
	if (strcmp(name, "container") == 0 && !rule->test.regex && *value &&
	    (strlen(value) != CONTAINER_ID_LEN || value[strspn(value, HEX_DIGITS)]))
		return error_set(err, -EINVAL,
				 "'%s' is not a container's ID; give at least its first %d digits",
				 value, CONTAINER_ID_LEN);
	if (g_strv_contains(builtin_labels, name))
		return 0;

	g_autofree char *hint = suggest_label(s, name);
	return error_set(err, -EINVAL, "unknown label '%s'; %s", name, hint);
}

int labeling_check(const struct settings *s, struct error *err)
{
	ARRAY_EACH(const struct env_label, e, s->env_labels) {
		if (g_hash_table_contains(s->labels, e->label))
			return error_set(err, -EINVAL,
					 "both label and env-label set '%s'; keep one", e->label);
	}
	ARRAY_EACH(const struct env_label, e, s->pod_labels) {
		if (g_hash_table_contains(s->labels, e->label))
			return error_set(err, -EINVAL,
					 "both label and pod-label set '%s'; keep one", e->label);
	}
	ARRAY_EACH(const struct env_label, e, s->env_labels) {
		if (s->node && is_of_api_server(e->label))
			return error_set(
				err, -EINVAL,
				"env-label: in Kubernetes, a process may not set the label "
				"'%s'; choose another name",
				e->label);
	}
	ARRAY_EACH(const struct rule, rule, s->rules) {
		if (check_rule(s, rule, err) < 0)
			return error_wrap(err, -EINVAL, "%s", rule->place);
	}
	return 0;
}

void rule_clear(void *rule)
{
	struct rule *r = rule;

	label_test_clear(&r->test);
	g_free(r->path);
	g_free(r->place);
}

void env_label_clear(void *env_label)
{
	g_free(((struct env_label *)env_label)->label);
	g_free(((struct env_label *)env_label)->variable);
}
