/* The settings of where batches go. */
#include "base/listen.h"
#include "base/text.h"
#include "settings/table.h"

static int check_collector(const char *value, struct error *err)
{
	return setting_check_url(
		value,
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
	return !*urls ? check_collector(value, err) : setting_text(&s->collector, value, err);
}

static int set_listen(struct settings *s, const char *value, struct error *err)
{
	int rc = listen_check(value, err);

	return rc < 0 ? rc : setting_text(&s->listen, value, err);
}

static int set_state_dir(struct settings *s, const char *value, struct error *err)
{
	return setting_text(&s->state_dir, value, err);
}

static int set_spool_size(struct settings *s, const char *value, struct error *err)
{
	return setting_bytes(value, "16KiB", &s->spool_bytes, err);
}

static int set_token_file(struct settings *s, const char *value, struct error *err)
{
	return setting_file(s, &s->token_file, value, err);
}

static int set_ca_file(struct settings *s, const char *value, struct error *err)
{
	return setting_file(s, &s->ca_file, value, err);
}

static int set_cert_file(struct settings *s, const char *value, struct error *err)
{
	return setting_file(s, &s->cert_file, value, err);
}

static int set_key_file(struct settings *s, const char *value, struct error *err)
{
	return setting_file(s, &s->key_file, value, err);
}

static int set_refuse_pushes(struct settings *s, const char *value, struct error *err)
{
	return setting_switch(s, value, &s->refuses_pushes, err);
}

const struct setting delivery_settings[] = {
	{ { "collector", 0, "URL,..", "where to send batches; after a failure, to the next" },
	  set_collector,
	  FOR_AGENT },
	{ { "listen", 0, "HOST:PORT", "serve /metrics, /healthz and /livez here" },
	  set_listen,
	  FOR_AGENT },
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
	{ { 0 } },
};
