#include "agent/daemon.h"

#include <string.h>

#include "agent/config.h"
#include "agent/describe.h"
#include "agent/health/endpoint.h"
#include "agent/host.h"
#include "agent/overhead/room.h"
#include "agent/pods/watch.h"
#include "agent/push/tuner.h"
#include "agent/signals.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/listen.h"
#include "base/log.h"
#include "base/service.h"
#include "exporter/exporter.h"

/* Settings that were read again, and the collectors that they name. */
struct edition {
	struct settings settings;
	struct destination *to;
};

struct daemon {
	const GArray *flags;
	const struct settings *first;
	struct edition *reloaded, *trying; /* each may be NULL */
	bool is_stopping;

	struct tuner *tuner; /* with the agent */
	struct exporter *exporter;
	struct pod_watch *pods; /* or NULL */
	struct stop_signals signals;
	uv_timer_t heartbeat, reload;
	bool wants_reload;
	char *status;
	struct health health;
	struct endpoint *endpoint; /* or NULL */
};

static void on_batch(void *ctx, const struct sealed_batch *batch)
{
	struct daemon *d = ctx;
	struct batch_id id = { .sequence = batch->sequence };

	memcpy(id.run, batch->run_id, sizeof(id.run));
	memcpy(d->health.run_id, batch->run_id, sizeof(id.run));
	summary_add(&d->health.sealed, &batch->summary);
	d->health.last_sealed_ns = monotonic_ns();
	/* This calls on_delivery_change(), which publishes both together. */
	exporter_send(d->exporter, &id, batch->bytes, batch->samples_at_stake,
		      batch->samples_of_drops);
}

static void on_delivery_change(void *ctx, const struct delivery *delivery)
{
	struct daemon *d = ctx;

	d->health.delivery = *delivery;
	endpoint_publish(d->endpoint, &d->health);
}

static void on_drop(void *ctx, uint64_t batches, uint64_t samples)
{
	agent_count_drop(tuner_agent(((struct daemon *)ctx)->tuner), batches, samples);
}

static void on_tuned(void *ctx, const struct settings *s, const struct sampler_info *info)
{
	struct daemon *d = ctx;
	g_autofree char *how = describe_in_a_line(info, s->rate);

	d->health.engine = engine_names[info->engine];
	d->health.interval_ns = s->interval_ns;
	d->health.last_sealed_ns = monotonic_ns();
	endpoint_publish(d->endpoint, &d->health);
	describe_shortfalls(info, s);
	g_free(d->status);
	d->status =
		g_strconcat(s->pause ? "paused; it would be " : "", "profiling with ", how, NULL);
	log_info("%s", d->status);
	if (!d->trying && !d->is_stopping)
		service_ready(d->status);
}

static void edition_free(struct edition *e)
{
	if (!e)
		return;
	settings_clear(&e->settings);
	destination_free(e->to);
	g_free(e);
}

static void on_reload_due(uv_timer_t *timer);

static void on_reloaded(void *ctx, const struct error *failure)
{
	struct daemon *d = ctx;
	struct edition *tried = g_steal_pointer(&d->trying);
	g_autofree char *refusal =
		failure ? g_strconcat("keeping the old settings: ", failure->text, NULL) : NULL;

	edition_free(failure ? tried : d->reloaded);
	if (!failure)
		d->reloaded = tried;
	if (d->is_stopping)
		return;
	if (failure) {
		log_warn("%s", refusal);
	} else {
		exporter_redirect(d->exporter, tried->to);
		tuner_redirect(d->tuner, tried->to);
		log_info("reloaded the settings");
	}
	service_ready(failure ? refusal : d->status);
	uv_timer_start(&d->reload, on_reload_due, 0, 0);
}

/* One at a time: a signal that comes meanwhile may be about a later file. */
static void on_reload_due(uv_timer_t *timer)
{
	struct daemon *d = timer->data;
	struct error err;

	if (!d->wants_reload || d->trying || d->is_stopping)
		return;
	d->wants_reload = false;
	d->trying = g_new0(struct edition, 1);
	service_reloading();
	if (config_read(d->flags, &d->trying->settings, &err) < 0 ||
	    settings_check_reload(d->first, &d->trying->settings, &err) < 0 ||
	    config_destination(&d->trying->settings, &d->trying->to, &err) < 0)
		on_reloaded(d, &err);
	else
		tuner_reload(d->tuner, &d->trying->settings);
}

static void on_signal(void *ctx, int number, bool typed)
{
	struct daemon *d = ctx;

	if (number == SIGHUP) {
		d->wants_reload = true;
		on_reload_due(&d->reload);
		return;
	}
	d->is_stopping = true;
	service_stopping();
	tuner_stop(d->tuner);
}

/* A collector that is away is no reason for a restart. */
static void on_heartbeat(uv_timer_t *timer)
{
	if (!health_is_stuck(&((struct daemon *)timer->data)->health, monotonic_ns()))
		service_alive();
}

static void on_stopped(void *ctx)
{
	struct daemon *d = ctx;

	d->is_stopping = true;
	exporter_finish(d->exporter);
}

static void on_finished(void *ctx)
{
	struct daemon *d = ctx;

	stop_signals_close(&d->signals);
	uv_close((uv_handle_t *)&d->heartbeat, NULL);
	uv_close((uv_handle_t *)&d->reload, NULL);
}

static int open_exporter(struct daemon *d, struct error *err)
{
	const struct settings *s = d->first;
	unsigned int cpus = (unsigned int)sysconf(_SC_NPROCESSORS_ONLN);
	struct exporter_opts opts = {
		.state_dir = s->state_dir,
		.max_bytes = s->spool_bytes,
		.max_memory_bytes = room_for_backlog(settings_memory(s, cpus)),
		.on_drop = on_drop,
		.on_change = on_delivery_change,
		.on_finished = on_finished,
		.ctx = d,
	};

	return exporter_open(&opts, &d->exporter, err);
}

static int open_tuner(struct daemon *d, struct error *err)
{
	struct tuner_opts opts = {
		d->first,
		{ NULL, false, on_batch, on_stopped, d, pod_watch_pods(d->pods) },
		on_tuned,
		on_reloaded,
	};

	return tuner_open(&opts, &d->tuner, err);
}

/* After the signals are blocked, or its thread would be ended by them. */
static int serve_health(struct daemon *d, int listen_fd, const char *url, struct error *err)
{
	d->health.engine = engine_names[agent_info(tuner_agent(d->tuner))->engine];
	d->health.interval_ns = d->first->interval_ns;
	d->health.is_public = !listen_is_loopback(listen_fd);
	d->health.last_sealed_ns = monotonic_ns();

	int rc = endpoint_start(listen_fd, &d->health, &d->endpoint, err);

	if (rc == 0)
		log_info("listening on %s for /metrics, /healthz and /livez", url);
	return rc;
}

static int run(struct daemon *d, uv_loop_t *loop, struct error *err)
{
	const struct settings *s = d->first;
	uint64_t beat_ms = service_heartbeat_ms();
	g_autoptr(Destination) to = NULL;
	g_autofree char *url = NULL;
	AUTO_CLOSE int listen_fd = -1;
	/* First, so that a folder or a port in use fails before the seconds of calibration. */
	int rc = config_destination(s, &to, err);

	if (rc == 0)
		rc = open_exporter(d, err);
	if (rc == 0 && s->listen)
		rc = listen_on(s->listen, NULL, &listen_fd, &url, err);
	if (rc == 0 && s->node)
		rc = pod_watch_start(s, &d->pods, err);
	if (rc == 0)
		rc = open_tuner(d, err);
	if (rc == 0)
		rc = stop_signals_start(&d->signals, loop, err);
	if (rc == 0 && url)
		rc = serve_health(d, take_fd(&listen_fd), url, err);
	if (rc != 0)
		return rc;
	host_tell_of_lacks();
	uv_timer_init(loop, &d->heartbeat);
	uv_timer_init(loop, &d->reload);
	d->heartbeat.data = d->reload.data = d;
	if (beat_ms)
		uv_timer_start(&d->heartbeat, on_heartbeat, 0, beat_ms);
	exporter_start(d->exporter, loop, to);
	tuner_start(d->tuner, loop, to);
	uv_run(loop, UV_RUN_DEFAULT);
	if (uv_loop_close(loop) != 0)
		g_error("a handle was left on the loop");
	rc = exporter_sum_up(d->exporter, err);
	return tuner_sum_up(d->tuner, err) < 0 ? -EIO : rc;
}

/* A reload that is asked for during the start waits for the loop, also under nohup. */
static void hold_hangups(void)
{
	sigset_t hangup;

	sigemptyset(&hangup);
	sigaddset(&hangup, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &hangup, NULL);
	signal(SIGHUP, SIG_DFL);
}

int daemon_run(const GArray *flags, const struct settings *s, struct error *err)
{
	struct daemon d = { flags, s, .signals = { on_signal, &d } };

	hold_hangups();
	signal(SIGPIPE, SIG_IGN);
	/* A limit on file sizes is one more kind of full disk. */
	signal(SIGXFSZ, SIG_IGN);

	int rc = run(&d, uv_default_loop(), err);

	endpoint_stop(d.endpoint);
	exporter_free(d.exporter);
	tuner_free(d.tuner);
	pod_watch_stop(d.pods);
	edition_free(d.trying);
	edition_free(d.reloaded);
	g_free(d.status);
	return rc;
}
