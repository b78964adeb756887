#include "cli/target.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "agent/process/procfs.h"
#include "base/array.h"
#include "base/fd.h"

#define SHELL_SIGNAL_BASE 128

static void on_command_exit(uv_process_t *process, int64_t status, int signal)
{
	struct target *t = process->data;

	t->status = signal ? SHELL_SIGNAL_BASE + signal : (int)status;
	/* Ending as we asked it to is no failure. */
	if (t->terminated && t->status == SHELL_SIGNAL_BASE + SIGTERM)
		t->status = STATUS_DONE;
	t->running = false;
	uv_close((uv_handle_t *)process, NULL);
	t->on_end(t);
}

static int start_command(struct target *t, struct agent *agent, uv_loop_t *loop, struct error *err)
{
	uv_stdio_container_t stdio[] = { { UV_INHERIT_FD, .data.fd = 0 },
					 { UV_INHERIT_FD, .data.fd = 1 },
					 { UV_INHERIT_FD, .data.fd = 2 } };
	uv_process_options_t options = { .exit_cb = on_command_exit,
					 .file = t->command[0],
					 .args = t->command,
					 .stdio_count = G_N_ELEMENTS(stdio),
					 .stdio = stdio };

	if (!t->all_cpus)
		agent_follow(agent, (uint32_t)getpid(), FOLLOW_CHILDREN_ONLY);

	int rc = uv_spawn(loop, &t->process, &options);
	t->process.data = t;
	t->running = rc == 0;
	if (rc == 0)
		return 0;
	uv_close((uv_handle_t *)&t->process, NULL);
	return error_set(err, rc, "cannot run %s: %s; check its name, and that it is executable",
			 t->command[0], uv_strerror(rc));
}

static void on_process_exit(uv_poll_t *poll, int status, int events)
{
	struct target *t = poll->data;

	target_release(t);
	t->on_end(t);
}

static int watch_process(struct target *t, struct agent *agent, uv_loop_t *loop, struct error *err)
{
	uint32_t owner = procfs_process_of(t->pid);

	if (owner && owner != t->pid)
		return error_set(err, -ESRCH, "%u is a thread of process %u; use -p %u", t->pid,
				 owner, owner);
	t->pid_fd = (int)syscall(SYS_pidfd_open, t->pid, 0);
	if (t->pid_fd < 0)
		return error_set(err, -ESRCH, "cannot watch process %u: %s; check the PID with ps",
				 t->pid, g_strerror(errno));
	agent_follow(agent, t->pid, FOLLOW_YES);

	g_autoptr(GArray) family = procfs_family(t->pid);
	ARRAY_EACH(const uint32_t, pid, family)
		agent_follow(agent, *pid, FOLLOW_YES);
	uv_poll_init(loop, &t->poll, t->pid_fd);
	t->poll.data = t;
	uv_poll_start(&t->poll, UV_READABLE, on_process_exit);
	t->running = true;
	return 0;
}

int target_start(struct target *t, struct agent *agent, uv_loop_t *loop, struct error *err)
{
	if (t->command)
		return start_command(t, agent, loop, err);
	return t->pid ? watch_process(t, agent, loop, err) : 0;
}

static bool is_in_foreground(void)
{
	AUTO_CLOSE int tty = open("/dev/tty", O_RDONLY | O_CLOEXEC);

	return tty >= 0 && tcgetpgrp(tty) == getpgrp();
}

void target_forward(struct target *t, int signal)
{
	/* Many programs take a second Ctrl-C as an order to stop without cleaning up. */
	if (t->running && (signal != SIGINT || !is_in_foreground()))
		uv_process_kill(&t->process, signal);
}

void target_release(struct target *t)
{
	if (!t->running)
		return;
	if (t->command) {
		t->terminated = true;
		uv_process_kill(&t->process, SIGTERM);
		return;
	}
	t->running = false;
	uv_close((uv_handle_t *)&t->poll, NULL);
	close_fd(&t->pid_fd);
}
