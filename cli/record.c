/* saccade record: the agent, writing its batches to a file. */
#include <inttypes.h>
#include <string.h>

#include "agent/agent.h"
#include "agent/describe.h"
#include "agent/process/procfs.h"
#include "agent/signals.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/outfile.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/target.h"

#define DEFAULT_RATE 499
/* Short, so that a crash or a cut file loses little. */
#define DEFAULT_INTERVAL_NS SECOND

static const struct flag own_flags[] = {
	{ "output", 'o', "FILE", "write to this file (" DEFAULT_RECORDING ")" },
	{ "all", 'a', NULL, "profile every process; with a command, for as long as that runs" },
	{ "pid", 'p', "PID", "profile this process and its children" },
	{ "duration", 0, "TIME", "stop after this long, and end the command with SIGTERM" },
	{ 0 },
};

struct recorder {
	const char *path;
	int64_t duration_ns; /* 0: no limit */
	bool all_cpus;
	struct target target;

	struct agent *agent;
	struct outfile *file;
	struct stop_signals signals;
	uv_timer_t timer;
	int64_t start_ns;
	uint64_t samples, lost, bytes;
	bool stopped, failed;
};

static void fail(struct recorder *r, const struct error *err)
{
	log_fail(err, STATUS_FAILED);
	r->failed = true;
}

static void on_batch(void *ctx, const struct sealed_batch *batch)
{
	struct recorder *r = ctx;
	size_t len;
	const void *data = g_bytes_get_data(batch->bytes, &len);
	struct error err;

	if (r->failed)
		return;
	if (outfile_write(r->file, data, len, &err) < 0 ||
	    (batch->samples > 0 && outfile_publish(r->file, &err) < 0)) {
		fail(r, &err);
		agent_stop(r->agent);
		return;
	}
	r->samples += batch->samples;
	r->lost += batch->samples_at_stake - batch->samples;
	r->bytes += len;
	/* The terminal is the command's while that runs. */
	if (!r->target.command)
		log_progress("%.0f s, %" PRIu64 " samples; Ctrl-C stops",
			     (double)(monotonic_ns() - r->start_ns) / SECOND, r->samples);
}

static void leave_if_done(struct recorder *r)
{
	if (!r->stopped || r->target.running)
		return;
	stop_signals_close(&r->signals);
	uv_close((uv_handle_t *)&r->timer, NULL);
}

static void on_stopped(void *ctx)
{
	struct recorder *r = ctx;

	r->stopped = true;
	if (!r->target.command)
		target_release(&r->target);
	leave_if_done(r);
}

static void on_target_end(struct target *t)
{
	struct recorder *r = t->data;

	agent_stop(r->agent);
	leave_if_done(r);
}

static void on_duration(uv_timer_t *timer)
{
	struct recorder *r = timer->data;

	agent_stop(r->agent);
	target_release(&r->target);
}

static void on_signal(void *ctx, int number, bool typed)
{
	struct recorder *r = ctx;

	if (!target_pass_signal(&r->target, number, typed))
		agent_stop(r->agent);
}

static int start_target(struct recorder *r, uv_loop_t *loop, struct error *err)
{
	struct target *t = &r->target;

	if (t->command && !r->all_cpus)
		agent_follow(r->agent, (uint32_t)getpid(), FOLLOW_CHILDREN_ONLY);

	int rc = target_open(t, err);

	if (rc == 0 && t->pid && !t->command) {
		/* First, so that no child is born unseen while /proc is read. */
		agent_follow(r->agent, (uint32_t)t->pid, FOLLOW_YES);

		g_autoptr(GArray) family = procfs_family((uint32_t)t->pid);
		ARRAY_EACH(const uint32_t, member, family)
			agent_follow(r->agent, *member, FOLLOW_YES);
	}
	return rc < 0 ? rc : target_start(t, loop, err);
}

static void run(struct recorder *r, const struct settings *settings)
{
	uv_loop_t *loop = uv_default_loop();
	g_autofree char *how = describe_in_a_line(agent_info(r->agent), settings->rate);
	struct error err;

	describe_shortfalls(agent_info(r->agent), settings);
	r->signals = (struct stop_signals){ on_signal, r };
	if (stop_signals_start(&r->signals, loop, &err) < 0) {
		fail(r, &err);
		return;
	}
	uv_timer_init(loop, &r->timer);
	r->timer.data = r->target.data = r;
	r->target.on_end = on_target_end;
	r->start_ns = monotonic_ns();
	agent_start(r->agent, loop);
	if (r->duration_ns)
		uv_timer_start(&r->timer, on_duration, (uint64_t)(r->duration_ns / MS), 0);
	if (start_target(r, loop, &err) == 0) {
		log_info("recording with %s", how);
	} else {
		fail(r, &err);
		agent_stop(r->agent);
	}
	uv_run(loop, UV_RUN_DEFAULT);
	if (uv_loop_close(loop) != 0)
		g_error("a handle was left on the loop");
}

static int conclude(struct recorder *r)
{
	g_autofree char *size = g_format_size(r->bytes);
	struct error err;

	if (r->failed)
		return STATUS_FAILED;
	if (outfile_would_replace(r->file)) {
		log_warn("no samples, so %s is as it was; record for longer, or something busier",
			 r->path);
		return r->target.command ? r->target.status : STATUS_NO_DATA;
	}
	if (outfile_publish(r->file, &err) < 0)
		return log_fail(&err, STATUS_FAILED);
	if (r->lost)
		log_warn("lost %" PRIu64 " samples; use a lower --rate", r->lost);
	log_info("wrote %" PRIu64 " samples (%s) to %s", r->samples, size, r->path);
	return r->target.status;
}

static int read_flags(const struct args *args, struct recorder *r, struct error *err)
{
	const char *pid = params_get(args->flags, "pid");
	const char *output = params_get(args->flags, "output");
	int64_t number = 0;

	if (pid && parse_integer(pid, 1, INT32_MAX, &number, err) < 0)
		return error_wrap(err, -EINVAL, "pid");
	if (target_read_duration(args->flags, &r->duration_ns, err) < 0)
		return -EINVAL;
	r->path = output ? output : DEFAULT_RECORDING;
	r->target.pid = (pid_t)number;
	r->all_cpus = params_get(args->flags, "all") != NULL;
	r->target.command = *args->operands ? args->operands : NULL;
	if (params_get(args->flags, "totals") && !r->all_cpus)
		return error_set(err, -EINVAL,
				 "totals are of every service; add -a, or use saccade stat");
	if (strcmp(r->path, "-") == 0)
		return error_set(err, -EINVAL, "-o takes a file's name, such as /dev/stdout");
	if (pid ? r->all_cpus || r->target.command : !r->all_cpus && !r->target.command)
		return error_set(err, -EINVAL,
				 "say what to record: one of -a, -p PID or -- COMMAND");
	return 0;
}

int record_main(int argc, char **argv)
{
	g_autofree struct flag *setting_flags = settings_flags(FOR_RECORD);
	const struct usage usage = {
		"saccade record",
		"[FLAGS] (-a | -p PID | -- COMMAND)",
		"Profiles into a file, 499 times a second, until the command or process ends, or Ctrl-C.",
		{ own_flags, setting_flags },
		true,
	};
	AUTO_ARGS struct args args = { 0 };
	AUTO_SETTINGS struct settings settings = { 0 };
	g_autoptr(Catalog) catalog = NULL;
	struct recorder r = { 0 };
	struct error err;
	int status;

	if (!args_parse(&usage, argc, argv, &args, &status))
		return status;
	settings_init(&settings);
	settings.rate = DEFAULT_RATE;
	settings.interval_ns = DEFAULT_INTERVAL_NS;
	if (settings_apply_flags(&settings, args.flags, &err) < 0 ||
	    settings_check(&settings, &err) < 0 || read_flags(&args, &r, &err) < 0 ||
	    catalog_open(&settings, "", &catalog, &err) < 0 || catalog_check(catalog, &err) < 0)
		return log_fail(&err, STATUS_USAGE);

	struct agent_opts opts = { catalog, !r.all_cpus, on_batch, on_stopped, &r };
	/* Writes then fail with a reason. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (agent_open(&opts, &r.agent, &err) < 0 || outfile_open(r.path, &r.file, &err) < 0) {
		status = log_fail(&err, STATUS_FAILED);
	} else {
		run(&r, &settings);
		status = conclude(&r);
	}
	outfile_free(r.file);
	agent_free(r.agent);
	return status;
}
