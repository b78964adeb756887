#include "agent/config.h"

#include "agent/pmu/catalog.h"

static int set_from_variable(struct settings *s, const char *variable, const char *name,
			     const char *value, struct error *err)
{
	s->file = variable;
	s->line = 0;

	int rc = value && *value ? settings_set(s, name, value, err) : 0;

	s->file = NULL;
	return rc;
}

/* Every pod has these. */
static int find_api_server(struct settings *s, struct error *err)
{
	const char *host = g_getenv("KUBERNETES_SERVICE_HOST");
	const char *port = g_getenv("KUBERNETES_SERVICE_PORT");

	if (!host || !port)
		return error_set(err, -EINVAL,
				 "kubernetes-node: this is no pod, so add kubernetes-api and "
				 "kubernetes-account");

	g_autofree char *url = g_strdup_printf(
		strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);

	return set_from_variable(s, "$KUBERNETES_SERVICE_HOST", "kubernetes-api", url, err);
}

static int fill_from_environment(struct settings *s, struct error *err)
{
	/* systemd sets this for a unit with StateDirectory=, as a list. */
	const char *given = g_getenv("STATE_DIRECTORY");
	g_autofree char *state_dir = given ? g_strndup(given, strcspn(given, ":")) : NULL;
	int rc = 0;

	if (!s->collector)
		rc = set_from_variable(s, "$SACCADE_URL", "collector", g_getenv("SACCADE_URL"),
				       err);
	if (rc == 0 && !s->state_dir)
		rc = set_from_variable(s, "$STATE_DIRECTORY", "state-dir", state_dir, err);
	return rc == 0 && s->node && !s->kubernetes_api ? find_api_server(s, err) : rc;
}

int config_read(const GArray *flags, struct settings *s, struct error *err)
{
	const char *file = params_get(flags, "config");
	g_autoptr(Catalog) catalog = NULL;

	settings_init(s);
	settings_add_ceilings(s);
	if ((file && settings_load(s, file, err) < 0) || settings_apply_flags(s, flags, err) < 0 ||
	    fill_from_environment(s, err) < 0)
		return -EINVAL;
	if (!s->collector && !params_get(flags, "print-config"))
		return error_set(err, -EINVAL, "no collector; add --collector http://HOST:7470");
	if (settings_check(s, err) < 0 || catalog_open(s, "", &catalog, err) < 0)
		return -EINVAL;
	return catalog_check(catalog, err);
}

int config_destination(const struct settings *s, struct destination **out, struct error *err)
{
	struct credential_files files = { s->token_file, s->ca_file, s->cert_file, s->key_file };

	return destination_open(s->collector, &files, out, err);
}
