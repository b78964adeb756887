#include "agent/agent.h"

#include <malloc.h>
#include <sys/prctl.h>

#include "agent/host.h"
#include "agent/overhead/laps.h"
#include "agent/process/sideband.h"
#include "agent/sampler/jitter.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"

#define LARGE_ALLOCATION_BYTES (256 << 10)
#define MEMORY_OVER_FEED 16
#define FEW_SAMPLES 4

struct agent {
	struct agent_opts opts;
	const struct settings *settings;
	struct sampler *sampler;
	struct totals *totals; /* or NULL */
	struct sideband *sideband;
	struct pipeline *pipeline; /* the pool's while `working` */
	struct inbox *inbox;

	uint32_t *records; /* of the side band since the last job, by CPU */
	size_t cpu_limit;
	bool tracks;

	uv_prepare_t lap;
	enum stage stage; /* of this turn of the loop */
	uv_timer_t tick, interval;
	uv_poll_t changes_poll, *samples_poll; /* each sampler has its own */
	uv_work_t work;
	struct job job;       /* the pool's while `working` */
	struct job next;      /* what the job after it must do */
	double rate;          /* the sampler's, as of the last job */
	unsigned int samples; /* since the last tick */
	bool working, due;
	enum {
		RUNNING,
		STOPPING,
		LAST_JOB, /* of this sampler */
		OPENING,  /* the next, on the pool */
		HALTED,   /* that failed */
		ENDED,
	} phase;

	struct {
		const struct catalog *catalog; /* NULL unless a change is under way */
		agent_changed_fn *done;
		void *ctx;
		struct error err;
	} change;
};

static int open_counters(struct agent *a, const struct catalog *catalog, struct error *err)
{
	struct sampler_opts sampling = { catalog, a->opts.follow_some };
	int rc = catalog->settings->totals && !catalog->settings->pause
			 ? totals_open(catalog, a->opts.pods, &a->totals, err)
			 : 0;

	return rc < 0 ? rc : totals_open_sampler(a->totals, &sampling, &a->sampler, err);
}

int agent_open(const struct agent_opts *opts, struct agent **out, struct error *err)
{
	g_autoptr(Agent) a = g_new0(struct agent, 1);
	int rc = host_check_privileges(err);

	/* glibc would else keep what large files took, and once more for each thread. */
	mallopt(M_MMAP_THRESHOLD, LARGE_ALLOCATION_BYTES);
	mallopt(M_ARENA_MAX, 1);
	/* Other processes' registers pass through this one's. */
	prctl(PR_SET_DUMPABLE, 0);
	laps_begin(STAGE_CALIBRATION);
	laps_count(STAGE_CALIBRATION, 1);
	a->opts = *opts;
	a->settings = opts->catalog->settings;
	a->inbox = inbox_new();
	if (rc == 0)
		rc = host_check_btf(err);
	if (rc == 0)
		rc = open_counters(a, opts->catalog, err);
	if (rc != 0)
		return rc;

	const struct sampler_info *info = sampler_info(a->sampler);
	/* Listen before reading /proc, so that no process falls between the two. */
	rc = sideband_open(info->cpus,
			   settings_memory(a->settings, info->cpus->len) / MEMORY_OVER_FEED,
			   &a->sideband, err);
	if (rc < 0)
		return rc;
	a->tracks = true;
	a->cpu_limit = info->cpu_limit;
	a->records = g_new0(uint32_t, a->cpu_limit);
	laps_begin(STAGE_NAMES);
	a->pipeline = pipeline_new(a->settings, opts->pods, a->sampler, a->totals);
	*out = g_steal_pointer(&a);
	return 0;
}

const struct sampler_info *agent_info(const struct agent *a)
{
	return sampler_info(a->sampler);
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
static void open_next(struct agent *a);

/* Empties the side band, and has the pool take it with the samples as soon as that is free. */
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
	if (a->phase <= LAST_JOB)
		sampler_answer(a->sampler);
	a->stage = STAGE_DRAIN;
	a->inbox->lost += sideband_drain(a->sideband, inbox_add, a->inbox, a->records);
	a->due = a->working;
	if (a->working || a->phase > LAST_JOB)
		return;
	a->job = a->next;
	a->job.inbox = inbox_take(a->inbox, until_ns);
	a->job.until_ns = until_ns;
	a->job.untracked |= !a->tracks;
	a->job.records = a->records;
	a->records = g_new0(uint32_t, a->cpu_limit);
	a->job.sealed = ARRAY_OF(struct sealed_batch);
	a->job.returned = ARRAY_OF(int);
	a->next = (struct job){ 0 };
	a->working = true;
	uv_queue_work(a->tick.loop, &a->work, run_job, after_job);
}

/* A CPU that has been offline has lost its feed, and processes have run there unseen. */
static void listen_again(struct agent *a)
{
	struct error err;

	a->inbox->lost += 1 + sideband_drain(a->sideband, inbox_add, a->inbox, a->records);
	if (sideband_add(a->sideband, a->job.returned, &err) < 0)
		log_warn("some processes will have no names: %s", err.text);
	a->due = true;
}

static void switch_tracking(struct agent *a)
{
	struct error err;

	a->tracks = !a->tracks;
	a->next.untracked = true;
	a->inbox->lost += sideband_drain(a->sideband, inbox_add, a->inbox, a->records);
	if (sideband_track(a->sideband, a->tracks, &err) < 0)
		log_warn("some processes will have no names: %s", err.text);
}

static void after_job(uv_work_t *work, int status)
{
	struct agent *a = work->data;

	a->stage = a->job.sealed->len ? STAGE_UPLOAD : STAGE_DRAIN;
	inbox_free(a->job.inbox);
	g_free(a->job.records);
	ARRAY_EACH(struct sealed_batch, batch, a->job.sealed) {
		a->opts.on_batch(a->opts.ctx, batch);
		g_bytes_unref(batch->bytes);
	}
	g_array_unref(a->job.sealed);
	if (a->job.returned->len)
		listen_again(a);
	g_array_unref(a->job.returned);
	if (a->tracks != a->job.should_track)
		switch_tracking(a);
	a->working = false;
	a->samples += a->job.samples;
	a->rate = sampler_info(a->sampler)->effective_rate;
	if (a->phase == LAST_JOB && a->change.catalog)
		open_next(a);
	else if (a->phase == LAST_JOB)
		a->opts.on_stopped(a->opts.ctx);
	else if (a->due)
		collect(a);
}

static void on_filling(uv_poll_t *poll, int status, int events)
{
	collect(poll->data);
}

static uint64_t next_tick_ms(const struct agent *a)
{
	int64_t wait_ns = jitter_wait_ns(a->rate, g_random_double());

	/* An idle host has no rhythm to get into step with. */
	return (uint64_t)((a->samples < FEW_SAMPLES ? 2 : 1) * wait_ns / MS);
}

static void on_tick(uv_timer_t *timer)
{
	struct agent *a = timer->data;

	uv_timer_start(timer, on_tick, next_tick_ms(a), 0);
	a->samples = 0;
	a->next.maintain = true;
	collect(a);
}

static void on_interval(uv_timer_t *timer)
{
	struct agent *a = timer->data;

	a->next.seal = true;
	/* One waking does for both. */
	if (uv_timer_get_due_in(&a->tick) < next_tick_ms(a) / 2)
		on_tick(&a->tick);
	else
		collect(a);
}

/* A turn of the loop in which the agent had nothing to do was for whoever takes its batches. */
static void on_lap(uv_prepare_t *lap)
{
	struct agent *a = lap->data;

	laps_book_loop(a->stage);
	a->stage = STAGE_UPLOAD;
}

static void watch(struct agent *a, uv_poll_t *poll, int fd)
{
	uv_poll_init(a->tick.loop, poll, fd);
	poll->data = a;
	uv_poll_start(poll, UV_READABLE, on_filling);
}

static void watch_sampler(struct agent *a)
{
	uint64_t interval_ms = (uint64_t)(a->settings->interval_ns / MS);

	a->phase = RUNNING;
	a->rate = sampler_info(a->sampler)->effective_rate;
	a->samples = FEW_SAMPLES;
	watch(a, a->samples_poll = g_new(uv_poll_t, 1), sampler_fd(a->sampler));
	uv_update_time(a->tick.loop);
	uv_timer_start(&a->tick, on_tick, next_tick_ms(a), 0);
	uv_timer_start(&a->interval, on_interval, interval_ms, interval_ms);
}

static void free_handle(uv_handle_t *handle)
{
	g_free(handle);
}

static void stop_sampler(struct agent *a)
{
	a->phase = STOPPING;
	collect(a);
	uv_timer_stop(&a->tick);
	uv_timer_stop(&a->interval);
	uv_close((uv_handle_t *)a->samples_poll, free_handle);
}

void agent_start(struct agent *a, uv_loop_t *loop)
{
	a->lap.data = a->tick.data = a->interval.data = a->work.data = a;
	uv_timer_init(loop, &a->tick);
	uv_timer_init(loop, &a->interval);
	uv_prepare_init(loop, &a->lap);
	uv_prepare_start(&a->lap, on_lap);
	watch(a, &a->changes_poll, sideband_fd(a->sideband));
	laps_start();
	pipeline_start(a->pipeline);
	watch_sampler(a);
}

/* The old one goes first, since the two would compete for counters and for memory. */
static void replace_sampler(uv_work_t *work)
{
	struct agent *a = work->data;

	laps_begin(STAGE_CALIBRATION);
	laps_count(STAGE_CALIBRATION, 1);
	pipeline_detach(a->pipeline);
	sampler_free(g_steal_pointer(&a->sampler));
	totals_free(g_steal_pointer(&a->totals));
	if (open_counters(a, a->change.catalog, &a->change.err) < 0) {
		totals_free(g_steal_pointer(&a->totals));
		return;
	}
	laps_begin(STAGE_DRAIN);
	pipeline_resume(a->pipeline, a->change.catalog->settings, a->sampler, a->totals);
}

static void after_replacing(uv_work_t *work, int status)
{
	struct agent *a = work->data;

	a->opts.catalog = g_steal_pointer(&a->change.catalog);
	a->settings = a->opts.catalog->settings;
	a->working = false;
	a->phase = HALTED;
	if (a->sampler)
		watch_sampler(a);
	if (a->sampler && a->tracks == a->settings->pause)
		switch_tracking(a);

	struct error failure = a->change.err;

	a->change.done(a->change.ctx, a->sampler ? NULL : &failure);
}

static void open_next(struct agent *a)
{
	a->phase = OPENING;
	a->working = true;
	uv_queue_work(a->tick.loop, &a->work, replace_sampler, after_replacing);
}

void agent_change(struct agent *a, const struct catalog *catalog, agent_changed_fn *done, void *ctx)
{
	a->change.catalog = catalog;
	a->change.done = done;
	a->change.ctx = ctx;
	if (a->phase == HALTED)
		open_next(a);
	else
		stop_sampler(a);
}

void agent_count_drop(struct agent *a, uint64_t batches, uint64_t samples)
{
	a->next.drops.batches += batches;
	a->next.drops.samples += samples;
}

void agent_stop(struct agent *a)
{
	if (a->phase != RUNNING && a->phase != HALTED)
		return;
	if (a->phase == RUNNING)
		stop_sampler(a);
	uv_close((uv_handle_t *)&a->lap, NULL);
	uv_close((uv_handle_t *)&a->tick, NULL);
	uv_close((uv_handle_t *)&a->interval, NULL);
	uv_close((uv_handle_t *)&a->changes_poll, NULL);
	if (a->phase == HALTED) {
		a->phase = ENDED;
		a->opts.on_stopped(a->opts.ctx);
	}
}

void agent_free(struct agent *a)
{
	if (!a)
		return;
	pipeline_free(a->pipeline);
	sideband_free(a->sideband);
	sampler_free(a->sampler);
	totals_free(a->totals);
	inbox_free(a->inbox);
	g_free(a->records);
	g_free(a);
}
