#include "agent/pipeline.h"

#include <string.h>
#include <uv.h>

#include "agent/builder.h"
#include "agent/describe.h"
#include "agent/host.h"
#include "agent/labels/advice.h"
#include "agent/names/kernel.h"
#include "agent/overhead/laps.h"
#include "agent/overhead/steward.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "batch/codec.h"

#define BETWEEN_SWEEPS_NS (SECOND / 4)

struct pipeline {
	const struct settings *settings;
	struct pods *pods;
	struct sampler *sampler;
	struct totals *totals;
	struct kernel *kernel;
	struct namers namers;
	struct steward *steward;
	char *cpu_model;

	uint8_t run_id[16];
	uint64_t sequence;
	uint64_t batches_dropped;
	int64_t swept_ns;

	/* The open batch. */
	struct batch *batch;
	struct builder *builder;
	int64_t start_ns;
	uint64_t lost_in_drops, lost_changes;
};

static void attach(struct pipeline *p, const struct settings *settings, struct sampler *sampler,
		   struct totals *totals)
{
	p->settings = settings;
	p->sampler = sampler;
	p->totals = totals;
	p->namers.labeler = labeler_new(settings, p->pods, sampler_admissions(sampler));
	sampler_on_membership(sampler, labeler_learn, p->namers.labeler);
	advise_on_rules(settings);
	sampler_avoid_lock(sampler, kernel_vmap_lock(p->kernel));
}

struct pipeline *pipeline_new(const struct settings *settings, struct pods *pods,
			      struct sampler *sampler, struct totals *totals)
{
	struct pipeline *p = g_new0(struct pipeline, 1);

	p->pods = pods;
	p->kernel = kernel_new();
	p->namers.processes = processes_new();
	p->namers.walker = walker_new(p->namers.processes, p->kernel);
	attach(p, settings, sampler, totals);
	p->cpu_model = host_cpu_model();
	/* Two runs with one identity would lose each other's batches as duplicates. */
	if (uv_random(NULL, NULL, p->run_id, sizeof(p->run_id), 0, NULL) < 0)
		g_error("the kernel gives no random numbers");
	processes_scan(p->namers.processes);
	if (!kernel_has_names(p->kernel))
		log_warn("kernel functions will have no names; grant CAP_SYSLOG, and set "
			 "kernel.kptr_restrict below 2");
	if (kernel_vmap_lock(p->kernel) == VMAP_LOCK_UNKNOWN)
		log_warn(
			"samples in the kernel will have only frame pointers to go by, since copying a stack there can hang this release; upgrade it to Linux 6.1.36, or 6.5 or later");
	if (!host_can_read_processes())
		log_warn("other users' processes may have no names; grant CAP_SYS_PTRACE");
	return p;
}

static void describe_host(const struct pipeline *p, struct batch *b)
{
	const struct settings *s = p->settings;
	GHashTableIter labels;
	void *name, *value;

	batch_add_label(b, b->labels, "host", settings_host(s));
	if (p->cpu_model)
		batch_add_label(b, b->labels, "cpu_model", p->cpu_model);
	g_hash_table_iter_init(&labels, s->labels);
	while (g_hash_table_iter_next(&labels, &name, &value))
		batch_add_label(b, b->labels, name, value);
}

static void open_batch(struct pipeline *p, int64_t start_ns)
{
	struct batch *b = p->batch = batch_new();

	memcpy(b->run_id, p->run_id, sizeof(b->run_id));
	b->sequence = p->sequence++;
	b->agent_version = SACCADE_VERSION;
	describe_host(p, b);
	b->rate = p->settings->rate;
	b->config_version = p->settings->config_version;
	describe_to_batch(sampler_info(p->sampler), b);
	describe_calibration(sampler_info(p->sampler), p->settings->calibration, b);
	steward_open(p->steward, b);
	p->builder = builder_new(b, &p->namers, start_ns, steward_batch_bytes(p->steward));
	p->start_ns = start_ns;
}

void pipeline_start(struct pipeline *p)
{
	int64_t start_ns = monotonic_ns();

	p->steward = steward_new(p->settings, p->sampler, p->totals, &p->namers);
	open_batch(p, start_ns);
}

void pipeline_detach(struct pipeline *p)
{
	/* The open batch is empty, so the next can have its number. */
	p->sequence -= p->batch != NULL;
	builder_free(g_steal_pointer(&p->builder));
	batch_free(g_steal_pointer(&p->batch));
	steward_free(g_steal_pointer(&p->steward));
	labeler_free(g_steal_pointer(&p->namers.labeler));
}

void pipeline_resume(struct pipeline *p, const struct settings *settings, struct sampler *sampler,
		     struct totals *totals)
{
	int64_t stopped_ns = p->start_ns;

	attach(p, settings, sampler, totals);
	pipeline_start(p);
	batch_add_loss(p->batch, BATCH_RECONFIGURING, (uint64_t)((p->start_ns - stopped_ns) / MS),
		       false);
}

static void add_losses(struct pipeline *p, struct batch *b)
{
	batch_add_loss(b, "batch_dropped", p->lost_in_drops, true);
	batch_add_loss(b, "process_events", p->lost_changes, false);
	walker_charge(p->namers.walker, b);
	labeler_charge(p->namers.labeler, b);
	b->batches_dropped = p->batches_dropped;
	p->lost_in_drops = p->lost_changes = 0;
}

static void count_drops(struct pipeline *p, struct drops drops)
{
	p->batches_dropped += drops.batches;
	p->lost_in_drops += drops.samples;
}

static void seal(struct pipeline *p, int64_t end_ns, GArray *out)
{
	g_autoptr(Batch) b = g_steal_pointer(&p->batch);
	uint64_t samples_of_drops = p->lost_in_drops;
	struct error err;

	if (p->totals) {
		laps_begin(STAGE_TOTALS);
		totals_charge(p->totals, p->namers.processes, p->builder, b);
	}
	laps_begin(STAGE_ENCODE);
	laps_count(STAGE_ENCODE, 1);
	laps_count(STAGE_UPLOAD, 1);
	builder_free(g_steal_pointer(&p->builder));
	batch_end_after(b, end_ns - p->start_ns);
	b->start_unix_ns = p->start_ns + (unix_ns() - monotonic_ns());
	describe_ways(p->sampler, b);
	steward_close(p->steward, b);
	add_losses(p, b);

	struct sealed_batch sealed = {
		NULL,          b->samples->len,         batch_samples_at_stake(b),
		summary_of(b), .sequence = b->sequence, samples_of_drops
	};
	memcpy(sealed.run_id, b->run_id, sizeof(sealed.run_id));
	if (batch_encode(b, &sealed.bytes, &err) == 0) {
		g_array_append_val(out, sealed);
	} else {
		log_warn("dropped a batch: %s", err.text);
		count_drops(p, (struct drops){ 1, sealed.samples_at_stake });
	}
	open_batch(p, p->start_ns + b->duration_ns);
	laps_begin(STAGE_DRAIN);
}

/* Returns the index of the first change that is later. */
static guint apply_changes(struct pipeline *p, const GArray *changes, guint i, int64_t until_ns)
{
	for (; i < changes->len; i++) {
		const struct change *c = ARRAY_AT(changes, struct change, i);

		if (c->time_ns > until_ns)
			break;
		if (c->kind == CHANGE_KERNEL_CODE)
			kernel_apply(p->kernel, c);
		else
			processes_apply(p->namers.processes, c);
	}
	return i;
}

/*
 * CPUs can enter their samples slightly out of order. That does no harm, since a process can
 * neither exec nor end while one of its threads is being sampled.
 */
static void take_samples(struct pipeline *p, struct job *job)
{
	const GArray *changes = job->inbox->changes;
	const struct sample_record *r;
	guint next = 0;

	while ((r = sampler_peek(p->sampler)) && (int64_t)r->window.closed_ns <= job->until_ns) {
		next = apply_changes(p, changes, next, (int64_t)r->window.closed_ns);
		if (builder_is_full(p->builder))
			seal(p, (int64_t)r->window.closed_ns, job->sealed);
		job->samples += !r->weight;
		builder_add(p->builder, r);
		laps_switch(STAGE_DRAIN);
		sampler_pop(p->sampler);
	}
	apply_changes(p, changes, next, job->until_ns);
}

struct late {
	struct pipeline *pipeline;
	struct job *job;
};

static void add_late_name(void *late, const struct frame *named)
{
	const struct late *l = late;

	if (builder_is_full(l->pipeline->builder))
		seal(l->pipeline, l->job->until_ns, l->job->sealed);
	builder_add_late_name(l->pipeline->builder, named);
}

static void tend_sampler(struct pipeline *p, struct job *job)
{
	laps_begin(STAGE_ROTATION);
	sampler_repair(p->sampler);
	if (!job->maintain)
		return;
	laps_count(STAGE_ROTATION, 1);
	sampler_maintain(p->sampler, job->returned);
	describe_to_batch(sampler_info(p->sampler), p->batch);
	if (!sampler_needs_calibration(p->sampler))
		return;
	laps_begin(STAGE_CALIBRATION);
	laps_count(STAGE_CALIBRATION, 1);
	sampler_calibrate(p->sampler);
}

void pipeline_run(struct pipeline *p, struct job *job)
{
	if (!p->settings->pause)
		tend_sampler(p, job);
	laps_begin(STAGE_DRAIN);
	laps_count(STAGE_DRAIN, 1);
	count_drops(p, job->drops);
	meter_add_records(steward_meter(p->steward), job->records);
	p->lost_changes += job->inbox->lost;
	if (job->inbox->lost || job->untracked)
		processes_doubt(p->namers.processes, monotonic_ns());
	kernel_doubt(p->kernel, job->inbox->lost);
	take_samples(p, job);
	walker_tidy(p->namers.walker, job->until_ns, add_late_name, &(struct late){ p, job });
	labeler_tidy(p->namers.labeler);
	if (p->totals)
		totals_tend(p->totals);
	/* It visits every process, and in a storm jobs come by the hundred. */
	if (job->until_ns - p->swept_ns >= BETWEEN_SWEEPS_NS) {
		p->swept_ns = job->until_ns;
		processes_sweep(p->namers.processes, job->until_ns);
	}
	laps_begin(STAGE_DRAIN);

	bool urgent = steward_check(p->steward, p->batch, MAX(job->until_ns - p->start_ns, 0));
	/* A batch states one rate, and the kernel's limit may just have changed it. */
	if (job->seal || urgent ||
	    p->batch->effective_rate != sampler_info(p->sampler)->effective_rate)
		seal(p, job->until_ns, job->sealed);
	job->should_track = !p->settings->pause && !steward_sheds(p->steward, FEATURE_TRACKING);
}

void pipeline_free(struct pipeline *p)
{
	if (!p)
		return;
	pipeline_detach(p);
	processes_free(p->namers.processes);
	walker_free(p->namers.walker);
	kernel_free(p->kernel);
	g_free(p->cpu_model);
	g_free(p);
}
