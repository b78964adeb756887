/* saccade-agent: profiles this host, and sends the batches to a collector. */
#include <stdio.h>
#include <string.h>

#include "agent/agent.h"
#include "agent/describe.h"
#include "agent/health/endpoint.h"
#include "agent/host.h"
#include "agent/overhead/room.h"
#include "agent/push/tuner.h"
#include "agent/signals.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/listen.h"
#include "base/log.h"
#include "base/mask.h"
#include "exporter/exporter.h"

static const struct flag own_flags[] = {
	{ "config", 0, "FILE", "read settings from this YAML file; flags win over it" },
	{ "print-config", 0, NULL, "show each setting and where it comes from, and exit" },
	{ 0 },
};

struct program {
	struct tuner *tuner; /* with the agent */
	struct exporter *exporter;
	struct stop_signals signals;
	struct health health;
	struct endpoint *endpoint; /* or NULL */
};

static void on_batch(void *ctx, const struct sealed_batch *batch)
{
	struct program *p = ctx;
	struct batch_id id = { .sequence = batch->sequence };

	memcpy(id.run, batch->run_id, sizeof(id.run));
	memcpy(p->health.run_id, batch->run_id, sizeof(id.run));
	summary_add(&p->health.sealed, &batch->summary);
	p->health.last_sealed_ns = monotonic_ns();
	/* This calls on_delivery_change(), which publishes both together. */
	exporter_send(p->exporter, &id, batch->bytes, batch->samples_at_stake,
		      batch->samples_of_drops);
}

static void on_delivery_change(void *ctx, const struct delivery *delivery)
{
	struct program *p = ctx;

	p->health.delivery = *delivery;
	endpoint_publish(p->endpoint, &p->health);
}

static void on_drop(void *ctx, uint64_t batches, uint64_t samples)
{
	agent_count_drop(tuner_agent(((struct program *)ctx)->tuner), batches, samples);
}

static void on_signal(void *ctx, int number, bool typed)
{
	tuner_stop(((struct program *)ctx)->tuner);
}

static void on_tuned(void *ctx, const struct settings *s, const struct sampler_info *info)
{
	struct program *p = ctx;
	g_autofree char *how = describe_in_a_line(info, s->rate);

	p->health.engine = engine_names[info->engine];
	p->health.interval_ns = s->interval_ns;
	p->health.last_sealed_ns = monotonic_ns();
	endpoint_publish(p->endpoint, &p->health);
	describe_shortfalls(info, s);
	log_info("%s %s", s->pause ? "paused; it would be profiling with" : "profiling with", how);
}

static void on_stopped(void *ctx)
{
	exporter_finish(((struct program *)ctx)->exporter);
}

static void on_finished(void *ctx)
{
	stop_signals_close(&((struct program *)ctx)->signals);
}

static int set_from_variable(struct settings *s, const char *variable, const char *name,
			     const char *value, struct error *err)
{
	s->file = variable;
	s->line = 0;

	int rc = value && *value ? settings_set(s, name, value, err) : 0;

	s->file = NULL;
	return rc;
}

static int read_settings(const struct args *args, struct settings *s, struct error *err)
{
	const char *config = params_get(args->flags, "config");
	const char *url = g_getenv("SACCADE_URL");
	/* systemd sets this for a unit with StateDirectory=, as a list. */
	const char *given = g_getenv("STATE_DIRECTORY");
	g_autofree char *state_dir = given ? g_strndup(given, strcspn(given, ":")) : NULL;
	int rc = config ? settings_load(s, config, err) : 0;

	if (rc == 0)
		rc = settings_apply_flags(s, args->flags, err);
	if (rc == 0 && !s->collector)
		rc = set_from_variable(s, "$SACCADE_URL", "collector", url, err);
	if (rc == 0 && !s->state_dir)
		rc = set_from_variable(s, "$STATE_DIRECTORY", "state-dir", state_dir, err);
	if (rc == 0 && !s->collector && !params_get(args->flags, "print-config"))
		return error_set(err, -EINVAL, "no collector; add --collector http://HOST:7470");
	return rc < 0 ? rc : settings_check(s, err);
}

static void warn_of_lost_collectors(const GArray *flags)
{
	ARRAY_EACH(const struct param, p, flags) {
		if (strcmp(p->name, "collector") == 0 &&
		    strcmp(p->value, params_get(flags, p->name)) != 0) {
			log_warn("only the last --collector counts; to use several, write URL,URL");
			return;
		}
	}
}

/* Anyone can read a command line. Returns whether it had the collector's password. */
static bool hide_password(char **argv, const char *url)
{
	bool found = false;

	for (char **word = argv + 1; *word && strchr(url, '@'); word++) {
		if (g_str_has_suffix(*word, url)) {
			mask_passwords(*word);
			found = true;
		}
	}
	return found;
}

/* After the signals are blocked, or its thread would be ended by them. */
static int serve_health(struct program *p, const struct settings *s, int listen_fd,
			struct error *err)
{
	p->health.engine = engine_names[agent_info(tuner_agent(p->tuner))->engine];
	p->health.interval_ns = s->interval_ns;
	p->health.is_public = !listen_is_loopback(listen_fd);
	p->health.last_sealed_ns = monotonic_ns();
	return endpoint_start(listen_fd, &p->health, &p->endpoint, err);
}

static int run(const struct settings *s, struct program *p, struct error *err)
{
	struct tuner_opts profiling = { s, { NULL, false, on_batch, on_stopped, p }, on_tuned };
	unsigned int cpus = (unsigned int)sysconf(_SC_NPROCESSORS_ONLN);
	struct exporter_opts sending = {
		.url = s->collector,
		.files = { s->token_file, s->ca_file, s->cert_file, s->key_file },
		.state_dir = s->state_dir,
		.max_bytes = s->spool_bytes,
		.max_memory_bytes = room_for_backlog(settings_memory(s, cpus)),
		.on_drop = on_drop,
		.on_change = on_delivery_change,
		.on_finished = on_finished,
		.ctx = p,
	};
	uv_loop_t *loop = uv_default_loop();
	g_autofree char *url = NULL;
	AUTO_CLOSE int listen_fd = -1;
	/* First, so that a folder or a port in use fails before the seconds of calibration. */
	int rc = exporter_open(&sending, &p->exporter, err);

	if (rc == 0 && s->listen)
		rc = listen_on(s->listen, NULL, &listen_fd, &url, err);
	p->signals = (struct stop_signals){ on_signal, p };
	if (rc == 0)
		rc = tuner_open(&profiling, &p->tuner, err);
	if (rc == 0)
		rc = stop_signals_start(&p->signals, loop, err);
	if (rc == 0 && url)
		rc = serve_health(p, s, take_fd(&listen_fd), err);
	if (rc < 0)
		return rc;
	if (url)
		log_info("listening on %s for /metrics and /healthz", url);
	host_tell_of_lacks();
	exporter_start(p->exporter, loop);
	tuner_start(p->tuner, loop);
	uv_run(loop, UV_RUN_DEFAULT);
	if (uv_loop_close(loop) != 0)
		g_error("a handle was left on the loop");
	rc = exporter_sum_up(p->exporter, err);
	return tuner_sum_up(p->tuner, err) < 0 ? -EIO : rc;
}

static int check_settings(const struct settings *s, struct error *err)
{
	g_autoptr(Catalog) catalog = NULL;

	return catalog_open(s, "", &catalog, err) < 0 ? -EINVAL : catalog_check(catalog, err);
}

static int print_config(const struct settings *s)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct error err;

	if (tuner_print(s, text, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	return fputs(text->str, stdout) < 0 || fflush(stdout) ? STATUS_FAILED : STATUS_DONE;
}

int main(int argc, char **argv)
{
	g_autofree struct flag *setting_flags = settings_flags(FOR_AGENT);
	const struct usage usage = {
		"saccade-agent",
		"--collector URL [FLAGS]",
		"Profiles every CPU of this host, 19 times a second, and sends a batch every 10s.",
		{ own_flags, setting_flags },
		false,
	};
	AUTO_ARGS struct args args = { 0 };
	AUTO_SETTINGS struct settings settings = { 0 };
	struct program program = { 0 };
	struct error err;
	int status;

	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;
	if (*args.operands)
		return usage_fail(&usage, "unexpected argument '%s'", *args.operands);
	settings_init(&settings);
	settings_add_ceilings(&settings);
	if (read_settings(&args, &settings, &err) < 0 || check_settings(&settings, &err) < 0)
		return log_fail(&err, STATUS_USAGE);
	if (params_get(args.flags, "print-config"))
		return print_config(&settings);
	warn_of_lost_collectors(args.flags);
	if (hide_password(argv, settings.collector))
		log_warn("the process list briefly showed the URL's password; use --config");
	/* Whoever renews these may ask for a reload, which each upload does anyway. */
	if (settings.token_file || settings.ca_file || settings.cert_file)
		signal(SIGHUP, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	/* A limit on file sizes is one more kind of full disk. */
	signal(SIGXFSZ, SIG_IGN);
	status = run(&settings, &program, &err) < 0 ? log_fail(&err, STATUS_FAILED) : STATUS_DONE;
	endpoint_stop(program.endpoint);
	exporter_free(program.exporter);
	tuner_free(program.tuner);
	return status;
}
