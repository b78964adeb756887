#include "cli/target.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/process/procfs.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/units.h"

#define SHELL_SIGNAL_BASE 128
#define LOOK_MS 100

int target_read_duration(const GArray *flags, int64_t *ns, struct error *err)
{
	const char *duration = params_get(flags, "duration");

	if (duration && parse_duration(duration, ns, err) < 0)
		return error_wrap(err, -EINVAL, "duration");
	return duration && *ns < MS ? error_set(err, -EINVAL, "duration: the shortest is 1ms") : 0;
}

static void stop_watching(struct target *t)
{
	t->running = false;
	uv_close(t->is_thread ? (uv_handle_t *)&t->timer : (uv_handle_t *)&t->poll, NULL);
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

/* Before Linux 6.9, only a process has a descriptor to wait on. */
static void on_look(uv_timer_t *timer)
{
	struct target *t = timer->data;

	if (procfs_exists((uint32_t)t->pid))
		return;
	stop_watching(t);
	t->on_end(t);
}

static void watch(struct target *t, uv_loop_t *loop)
{
	t->running = true;
	t->poll.data = t->timer.data = t;
	if (t->is_thread) {
		uv_timer_init(loop, &t->timer);
		uv_timer_start(&t->timer, on_look, LOOK_MS, LOOK_MS);
	} else {
		uv_poll_init(loop, &t->poll, t->pid_fd);
		uv_poll_start(&t->poll, UV_READABLE, on_ended);
	}
}

/* The child. It says on the gate why it could not run; a successful exec closes that. */
G_GNUC_NORETURN static void run_command(char **command, int gate)
{
	static const int reset[] = { SIGINT, SIGTERM, SIGPIPE, SIGXFSZ };
	sigset_t none;
	char go;

	if (read(gate, &go, 1) != 1)
		_exit(STATUS_FAILED);
	for (size_t i = 0; i < G_N_ELEMENTS(reset); i++)
		signal(reset[i], SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	execvp(*command, command);
	send(gate, &(int){ errno }, sizeof(int), MSG_NOSIGNAL);
	_exit(STATUS_FAILED);
}

static int fork_command(struct target *t, struct error *err)
{
	int ends[2];

	/* If this were ignored, the kernel would throw the command's status away. */
	signal(SIGCHLD, SIG_DFL);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_sys(err, "start %s", *t->command);

	AUTO_CLOSE int ours = ends[0], theirs = ends[1];

	t->pid = fork();
	if (t->pid < 0)
		return error_sys(err, "start %s", *t->command);
	if (t->pid == 0) {
		close(ours);
		run_command(t->command, theirs);
	}
	t->gate_fd = take_fd(&ours);
	return 0;
}

int target_open(struct target *t, struct error *err)
{
	int rc = t->command ? fork_command(t, err) : 0;
	uint32_t pid = (uint32_t)t->pid, owner = rc == 0 && pid ? procfs_process_of(pid) : 0;

	t->pid_fd = -1;
	if (rc < 0 || !pid)
		return rc;
	if (t->is_thread)
		return owner ? 0
			     : error_set(err, -ESRCH,
					 "there is no thread %u; check the TID with ps -eL", pid);
	if (owner && owner != pid)
		return error_set(err, -ESRCH, "%u is a thread of process %u; use -p %u", pid, owner,
				 owner);
	t->pid_fd = (int)syscall(SYS_pidfd_open, t->pid, 0);
	if (t->pid_fd < 0)
		return error_set(err, -ESRCH, "cannot watch process %d: %s; check the PID with ps",
				 t->pid, g_strerror(errno));
	return 0;
}

static int open_gate(struct target *t, struct error *err)
{
	AUTO_CLOSE int gate = take_fd(&t->gate_fd);
	int errnum;

	send(gate, "", 1, MSG_NOSIGNAL);
	if (TEMP_FAILURE_RETRY(read(gate, &errnum, sizeof(errnum))) != sizeof(errnum))
		return 0;
	waitpid(t->pid, NULL, 0);
	return error_set(err, -ENOENT,
			 "cannot run '%s': %s; check the command's name, and that it is executable",
			 *t->command, g_strerror(errnum));
}

int target_start(struct target *t, uv_loop_t *loop, struct error *err)
{
	int rc = t->command ? open_gate(t, err) : 0;

	if (rc == 0 && t->pid)
		watch(t, loop);
	return rc;
}

bool target_pass_signal(const struct target *t, int number, bool typed)
{
	/* It has had a Ctrl-C already, and may take a second as an order to abort. */
	if (t->command && t->running && !typed)
		kill(t->pid, number);
	return t->command != NULL;
}

void target_release(struct target *t)
{
	if (t->running && !t->command) {
		stop_watching(t);
	} else if (t->running) {
		log_info("time is up; sent SIGTERM to %s, and waiting for it to end",
			 t->command[0]);
		t->terminated = true;
		kill(t->pid, SIGTERM);
	}
}
