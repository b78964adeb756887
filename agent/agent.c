#include "agent/agent.h"

#include <string.h>

#include "agent/host.h"
#include "agent/pmu/perf.h"
#include "agent/process/sideband.h"
#include "agent/sampler/jitter.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "metrics/metric.h"

struct agent {
	struct agent_opts opts;
	GArray *cpus;
	struct sampler *sampler;
	struct sideband *sideband;
	struct pipeline *pipeline; /* the pool's while `working` */
	struct inbox *inbox;

	uv_timer_t tick, interval;
	uv_poll_t *polls; /* each CPU's side band, then the samples */
	uv_work_t work;
	struct job job;  /* the pool's while `working` */
	struct job next; /* what the job after it must do */
	double rate;     /* the sampler's, as of the last job */
	bool working, due;
	enum {
		RUNNING,
		STOPPING,
		LAST_JOB
	} phase;
};

static void on_sample(void *ctx, const struct sample_record *record, size_t len)
{
	inbox_add_sample(((struct agent *)ctx)->inbox, record, len);
}

static void warn_of_fallbacks(const struct agent *a)
{
	const struct sampler_info *info = sampler_info(a->sampler);
	const GPtrArray *named = a->opts.settings->metrics;

	if ((double)info->window_ns < 4 * info->probe.time_ns)
		log_warn("interrupts take %s of each %s window, so rates will be uncertain",
			 format_duration(info->probe.time_ns).text,
			 format_duration((double)info->window_ns).text);
	if (info->plain_reads)
		log_info("this kernel does not tell BPF whether counters ran, so they are pinned");
	for (guint i = 0; i < named->len; i++) {
		const struct metric *m = named->pdata[i];
		const char *reason = counters_why_not_metric(info->counters, m);

		if (reason)
			log_warn("%s will be null: %s", m->name, reason);
	}
}

int agent_open(const struct agent_opts *opts, struct agent **out, struct error *err)
{
	g_autoptr(Agent) a = g_new0(struct agent, 1);
	int rc = host_check_privileges(err);

	a->opts = *opts;
	a->inbox = inbox_new();
	if (rc == 0)
		rc = host_check_btf(err);
	if (rc == 0)
		rc = cpus_online(&a->cpus, err);
	if (rc < 0)
		return rc;
	host_allow_files(a->cpus->len);

	struct sampler_opts sampling = { opts->settings, a->cpus, opts->follow_some, on_sample, a };
	rc = sampler_open(&sampling, &a->sampler, err);
	/* Listen before reading /proc, so that no process falls between the two. */
	if (rc == 0)
		rc = sideband_open(a->cpus, &a->sideband, err);
	if (rc < 0)
		return rc;
	a->pipeline = pipeline_new(opts->settings, a->sampler, a->cpus);
	warn_of_fallbacks(a);
	*out = g_steal_pointer(&a);
	return 0;
}

char *agent_describe(const struct agent *a)
{
	const struct sampler_info *info = sampler_info(a->sampler);
	const GArray *missing = info->counters->missing;
	GString *line = g_string_new(NULL);

	g_string_printf(line, "engine %s, %g windows of %s a second (probe effect %s), counting",
			SAMPLER_ENGINE, a->opts.settings->rate,
			format_duration((double)info->window_ns).text,
			format_duration(info->probe.time_ns).text);
	for (guint i = 0; i < info->counters->events->len; i++)
		g_string_append_printf(
			line, "%s %s", i ? "," : "",
			((const struct event *)info->counters->events->pdata[i])->name);
	for (guint i = 0; i < missing->len; i++) {
		const struct missing_counter *m = ARRAY_AT(missing, struct missing_counter, i);
		bool ends_run = i + 1 == missing->len || strcmp(m->reason, m[1].reason) != 0;
		bool starts_run = i == 0 || strcmp(m->reason, m[-1].reason) != 0;

		g_string_append_printf(line, "%s %s", starts_run ? "; not" : ",", m->event->name);
		if (ends_run)
			g_string_append_printf(line, " (%s)", m->reason);
	}
	return g_string_free(line, FALSE);
}

void agent_follow(struct agent *a, uint32_t pid, enum follow how)
{
	sampler_follow(a->sampler, pid, how);
}

static void run_job(uv_work_t *work)
{
	struct agent *a = work->data;

	pipeline_run(a->pipeline, &a->job);
}

static void after_job(uv_work_t *work, int status);

/* Empties the kernel's buffers, and hands what was in them to the pool as soon as that is free. */
static void collect(struct agent *a)
{
	/* Later events wait: a sample may still be on its way that happened before them. */
	int64_t until_ns = monotonic_ns();

	if (a->phase == STOPPING && !a->working) {
		sampler_stop(a->sampler);
		until_ns = monotonic_ns();
		a->next.seal = true;
		a->next.maintain = false;
		a->phase = LAST_JOB;
	}
	sampler_drain(a->sampler);
	a->inbox->lost_changes += sideband_drain(a->sideband, inbox_add_change, a->inbox);
	a->due = a->working;
	if (a->working)
		return;
	a->job = a->next;
	a->job.inbox = inbox_take(a->inbox, until_ns);
	a->job.until_ns = until_ns;
	a->job.sealed = ARRAY_OF(struct sealed_batch);
	a->next = (struct job){ 0 };
	a->working = true;
	uv_queue_work(a->tick.loop, &a->work, run_job, after_job);
}

static void after_job(uv_work_t *work, int status)
{
	struct agent *a = work->data;

	inbox_free(a->job.inbox);
	ARRAY_EACH(struct sealed_batch, batch, a->job.sealed) {
		a->opts.on_batch(a->opts.ctx, batch);
		g_bytes_unref(batch->bytes);
	}
	g_array_unref(a->job.sealed);
	a->working = false;
	a->rate = sampler_info(a->sampler)->rate;
	if (a->phase == LAST_JOB)
		a->opts.on_stopped(a->opts.ctx);
	else if (a->due)
		collect(a);
}

static void on_filling(uv_poll_t *poll, int status, int events)
{
	collect(poll->data);
}

static void on_interval(uv_timer_t *timer)
{
	struct agent *a = timer->data;

	a->next.seal = true;
	collect(a);
}

static uint64_t next_tick_ms(const struct agent *a)
{
	return (uint64_t)(jitter_wait_ns(a->rate, g_random_double()) / MS);
}

static void on_tick(uv_timer_t *timer)
{
	struct agent *a = timer->data;

	uv_timer_start(timer, on_tick, next_tick_ms(a), 0);
	a->next.maintain = true;
	collect(a);
}

void agent_start(struct agent *a, uv_loop_t *loop)
{
	uint64_t interval_ms = (uint64_t)(a->opts.settings->interval_ns / MS);

	a->tick.data = a->interval.data = a->work.data = a;
	a->polls = g_new0(uv_poll_t, a->cpus->len + 1);
	for (guint i = 0; i <= a->cpus->len; i++) {
		uv_poll_init(loop, &a->polls[i],
			     i < a->cpus->len ? sideband_fd(a->sideband, i)
					      : sampler_fd(a->sampler));
		a->polls[i].data = a;
		uv_poll_start(&a->polls[i], UV_READABLE, on_filling);
	}
	pipeline_start(a->pipeline);
	a->rate = a->opts.settings->rate;
	uv_update_time(loop);
	uv_timer_init(loop, &a->tick);
	uv_timer_init(loop, &a->interval);
	uv_timer_start(&a->tick, on_tick, next_tick_ms(a), 0);
	uv_timer_start(&a->interval, on_interval, interval_ms, interval_ms);
}

void agent_count_drop(struct agent *a, uint64_t samples)
{
	a->next.drops.batches++;
	a->next.drops.samples += samples;
}

void agent_stop(struct agent *a)
{
	if (a->phase != RUNNING)
		return;
	a->phase = STOPPING;
	collect(a);
	uv_close((uv_handle_t *)&a->tick, NULL);
	uv_close((uv_handle_t *)&a->interval, NULL);
	for (guint i = 0; i <= a->cpus->len; i++)
		uv_close((uv_handle_t *)&a->polls[i], NULL);
}

void agent_free(struct agent *a)
{
	if (!a)
		return;
	pipeline_free(a->pipeline);
	sideband_free(a->sideband);
	sampler_free(a->sampler);
	inbox_free(a->inbox);
	if (a->cpus)
		g_array_unref(a->cpus);
	g_free(a->polls);
	g_free(a);
}
