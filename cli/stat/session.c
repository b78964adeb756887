#include "cli/stat/session.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_CGROUPS 4096

const struct flag session_flags[] = {
	{ "all", 'a', NULL, "every CPU; with a command, for as long as that runs" },
	{ "pid", 'p', "PID", "this process, and what it starts from now on" },
	{ "tid", 't', "TID", "this thread, likewise" },
	{ "cgroup", 'G', "CGROUP,..", "these cgroups, each with those in it; may be repeated" },
	{ "no-inherit", 0, NULL, "leave out new threads and children" },
	{ "duration", 0, "TIME", "stop after this long, and end the command with SIGTERM" },
	{ 0 },
};

static int add_cgroup(GArray *cgroups, const char *name, struct error *err)
{
	struct cgroup_folder folder;
	int rc = cgroupfs_find(name, &folder, err);

	if (rc < 0)
		return rc;
	g_array_append_val(cgroups, folder);

	const struct cgroup_folder *first = ARRAY_AT(cgroups, struct cgroup_folder, 0);

	if (folder.hierarchy != first->hierarchy)
		return error_set(err, -EINVAL,
				 "%s and %s are in different hierarchies; count each by itself",
				 first->path, folder.path);
	return cgroups->len > MAX_CGROUPS
		       ? error_set(err, -EINVAL, "the limit is %d cgroups", MAX_CGROUPS)
		       : 0;
}

/* v1's folders have commas in their names, so a whole value is tried first. */
static int add_cgroups(GArray *cgroups, const char *list, struct error *err)
{
	g_auto(GStrv) names = text_list(list);
	int rc = add_cgroup(cgroups, list, err);

	if (rc != -ENOENT || !*names)
		return rc;
	for (char **name = names; *name; name++)
		if ((rc = add_cgroup(cgroups, *name, err)) < 0)
			break;
	return rc;
}

static int read_scope(struct session *s, const struct param *p, struct error *err)
{
	static const struct {
		const char *flag;
		enum scope_kind kind;
	} kinds[] = { { "all", SCOPE_HOST },
		      { "pid", SCOPE_PROCESS },
		      { "tid", SCOPE_THREAD },
		      { "cgroup", SCOPE_CGROUPS } };
	size_t i = 0;
	int64_t pid;

	while (i < G_N_ELEMENTS(kinds) && strcmp(kinds[i].flag, p->name) != 0)
		i++;
	if (i == G_N_ELEMENTS(kinds))
		return 0;
	if (s->scope.kind != SCOPE_COMMAND && (s->scope.kind != kinds[i].kind || s->scope.pid))
		return error_set(err, -EINVAL, "give only one of -a, -p PID, -t TID and -G CGROUP");
	s->scope.kind = kinds[i].kind;
	if (s->scope.kind == SCOPE_CGROUPS)
		return add_cgroups(s->scope.cgroups, p->value, err);
	if (s->scope.kind == SCOPE_HOST)
		return 0;
	if (parse_integer(p->value, 1, INT32_MAX, &pid, err) < 0)
		return error_wrap(err, -EINVAL, "%s", p->name);
	s->scope.pid = (int)pid;
	return 0;
}

int session_read(struct session *s, const struct args *args, struct error *err)
{
	s->scope = (struct scope){ SCOPE_COMMAND, 0, !params_get(args->flags, "no-inherit"),
				   SCOPE_USUAL_TASKS, ARRAY_OF(struct cgroup_folder) };
	g_array_set_clear_func(s->scope.cgroups, cgroup_folder_clear);
	ARRAY_EACH(const struct param, p, args->flags) {
		int rc = read_scope(s, p, err);

		if (rc < 0)
			return rc;
	}
	if (target_read_duration(args->flags, &s->duration_ns, err) < 0)
		return -EINVAL;
	if (s->scope.kind == SCOPE_COMMAND && !*args->operands)
		return error_set(
			err, -EINVAL,
			"say what to count: one of -a, -p PID, -t TID, -G CGROUP or -- COMMAND");
	if (!s->scope.inherits && !scope_is_of_tasks(&s->scope))
		return error_set(err, -EINVAL,
				 "--no-inherit is for a command, a process or a thread");
	s->target.command = *args->operands ? args->operands : NULL;
	return 0;
}

int session_open(struct session *s, struct error *err)
{
	struct target counted = { .pid = s->scope.pid, .is_thread = s->scope.kind == SCOPE_THREAD };
	int rc = target_open(&counted, err);

	/* Writes then fail with a reason. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (rc < 0 || !s->target.command) {
		s->target = counted;
		return rc;
	}
	/* With both, the command only says for how long. */
	close_fd(&counted.pid_fd);
	rc = target_open(&s->target, err);
	if (s->scope.kind == SCOPE_COMMAND)
		s->scope.pid = s->target.pid;
	return rc;
}

/* A command is waited for even once the counting has ended. */
static void leave_if_done(struct session *s)
{
	if (s->target.running)
		return;
	stop_signals_close(&s->signals);
	uv_close((uv_handle_t *)&s->limit, NULL);
	uv_close((uv_handle_t *)&s->interval, NULL);
	uv_close((uv_handle_t *)&s->drain, NULL);
}

static void end(struct session *s, bool reports)
{
	uv_timer_stop(&s->interval);
	uv_timer_stop(&s->drain);
	if (!s->ended && reports && s->on_interval)
		s->on_interval(s->ctx, true);
	s->ended = true;
	if (!s->target.command)
		target_release(&s->target);
	leave_if_done(s);
}

static void on_target_end(struct target *t)
{
	end(t->data, true);
}

static void on_limit(uv_timer_t *timer)
{
	struct session *s = timer->data;

	end(s, true);
	target_release(&s->target);
}

static void on_signal(void *ctx, int number, bool typed)
{
	struct session *s = ctx;

	if (!target_pass_signal(&s->target, number, typed))
		end(s, true);
}

static void on_interval(uv_timer_t *timer);

/* From the start, so that lateness does not add up. The limit ends the last one by itself. */
static void wait_for_interval(struct session *s)
{
	int64_t passed_ns = monotonic_ns() - s->start_ns;

	s->intervals = MAX(s->intervals, passed_ns / s->interval_ns) + 1;
	uv_update_time(s->interval.loop);
	if (!s->duration_ns || s->intervals * s->interval_ns < s->duration_ns)
		uv_timer_start(
			&s->interval, on_interval,
			(uint64_t)((s->intervals * s->interval_ns - passed_ns + MS - 1) / MS), 0);
}

static void on_interval(uv_timer_t *timer)
{
	struct session *s = timer->data;

	if (s->on_interval(s->ctx, false))
		wait_for_interval(s);
	else
		end(s, false);
}

static void on_drain(uv_timer_t *timer)
{
	stopwatch_drain(((struct session *)timer->data)->stopwatch);
}

int session_run(struct session *s, struct error *err)
{
	uv_loop_t *loop = uv_default_loop();

	s->signals = (struct stop_signals){ on_signal, s };

	int rc = stop_signals_start(&s->signals, loop, err);

	if (rc < 0)
		return rc;
	uv_timer_init(loop, &s->limit);
	uv_timer_init(loop, &s->interval);
	uv_timer_init(loop, &s->drain);
	s->limit.data = s->interval.data = s->drain.data = s->target.data = s;
	s->target.on_end = on_target_end;
	s->start_ns = monotonic_ns();
	if (s->duration_ns)
		uv_timer_start(&s->limit, on_limit, (uint64_t)(s->duration_ns / MS), 0);
	if (s->interval_ns)
		wait_for_interval(s);
	if (s->stopwatch)
		uv_timer_start(&s->drain, on_drain, STOPWATCH_DRAIN_MS, STOPWATCH_DRAIN_MS);
	rc = target_start(&s->target, loop, err);
	if (rc < 0)
		end(s, false);
	uv_run(loop, UV_RUN_DEFAULT);
	if (uv_loop_close(loop) != 0)
		g_error("a handle was left on the loop");
	return rc;
}

void session_clear(struct session *s)
{
	stopwatch_free(s->stopwatch);
	g_clear_pointer(&s->scope.cgroups, g_array_unref);
}
