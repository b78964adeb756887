#include "cli/target.h"

#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/process/procfs.h"
#include "base/array.h"
#include "base/fd.h"
#include "base/log.h"

#define SHELL_SIGNAL_BASE 128

static void stop_watching(struct target *t)
{
	t->running = false;
	uv_close((uv_handle_t *)&t->poll, NULL);
	close_fd(&t->pid_fd);
}

static void on_ended(uv_poll_t *poll, int unused, int events)
{
	struct target *t = poll->data;
	int status;

	if (t->command && waitpid(t->pid, &status, 0) == t->pid)
		t->status = WIFSIGNALED(status) ? SHELL_SIGNAL_BASE + WTERMSIG(status)
						: WEXITSTATUS(status);
	/* Ending as we asked it to is no failure. */
	if (t->terminated && t->status == SHELL_SIGNAL_BASE + SIGTERM)
		t->status = STATUS_DONE;
	stop_watching(t);
	t->on_end(t);
}

static int watch(struct target *t, uv_loop_t *loop, struct error *err)
{
	t->pid_fd = (int)syscall(SYS_pidfd_open, t->pid, 0);
	if (t->pid_fd < 0)
		return error_set(err, -ESRCH, "cannot watch process %d: %s; check the PID with ps",
				 t->pid, g_strerror(errno));
	uv_poll_init(loop, &t->poll, t->pid_fd);
	t->poll.data = t;
	uv_poll_start(&t->poll, UV_READABLE, on_ended);
	t->running = true;
	return 0;
}

/* In the child, where GLib has reset SIGINT, SIGTERM, SIGPIPE and, despite nohup, SIGHUP. */
static void restore_signals(void *hangup)
{
	sigset_t none;

	sigaction(SIGHUP, hangup, NULL);
	signal(SIGXFSZ, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static int start_command(struct target *t, struct agent *agent, struct error *err)
{
	GSpawnFlags flags = G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
			    G_SPAWN_LEAVE_DESCRIPTORS_OPEN | G_SPAWN_CHILD_INHERITS_STDIN;
	g_autoptr(GError) why = NULL;
	struct sigaction hangup;

	if (!t->all_cpus)
		agent_follow(agent, (uint32_t)getpid(), FOLLOW_CHILDREN_ONLY);
	/* If this were ignored, the kernel would throw the command's status away. */
	signal(SIGCHLD, SIG_DFL);
	sigaction(SIGHUP, NULL, &hangup);
	if (g_spawn_async(NULL, t->command, NULL, flags, restore_signals, &hangup, &t->pid, &why))
		return 0;
	return error_set(err, -ENOENT, "%s; check the command's name, and that it is executable",
			 why->message);
}

static int follow_process(const struct target *t, struct agent *agent, struct error *err)
{
	uint32_t pid = (uint32_t)t->pid, owner = procfs_process_of(pid);

	if (owner && owner != pid)
		return error_set(err, -ESRCH, "%u is a thread of process %u; use -p %u", pid, owner,
				 owner);
	/* First, so that no child is born unseen while /proc is read. */
	agent_follow(agent, pid, FOLLOW_YES);

	g_autoptr(GArray) family = procfs_family(pid);
	ARRAY_EACH(const uint32_t, member, family)
		agent_follow(agent, *member, FOLLOW_YES);
	return 0;
}

int target_start(struct target *t, struct agent *agent, uv_loop_t *loop, struct error *err)
{
	if (!t->command && !t->pid)
		return 0;

	int rc = t->command ? start_command(t, agent, err) : follow_process(t, agent, err);
	return rc < 0 ? rc : watch(t, loop, err);
}

void target_signal(const struct target *t, int number)
{
	if (t->command && t->running)
		kill(t->pid, number);
}

void target_release(struct target *t)
{
	if (t->running && !t->command) {
		stop_watching(t);
	} else if (t->running) {
		log_info("time is up; sent SIGTERM to %s, and waiting for it to end",
			 t->command[0]);
		t->terminated = true;
		target_signal(t, SIGTERM);
	}
}
