/* What a command watches: a command that it starts, a running process or thread, or nothing. */
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "base/flags.h"

struct target {
	char **command; /* or NULL */
	pid_t pid;      /* of the process, or of the command once it is forked; or 0 */
	bool is_thread;
	void (*on_end)(struct target *t);
	void *data;

	uv_poll_t poll;
	uv_timer_t timer;
	int pid_fd, gate_fd;
	bool running, terminated;
	int status; /* the command's, as a shell would give it */
};

/* Reads --duration, and leaves *ns alone without it. Fails with -EINVAL. */
int target_read_duration(const GArray *flags, int64_t *ns, struct error *err);
/* Finds the process, or forks for the command, which then waits. */
int target_open(struct target *t, struct error *err);
/* Lets the command run, and watches for the end. If this fails, or is never called, it does not
 * run. */
int target_start(struct target *t, uv_loop_t *loop, struct error *err);
/* A command decides for itself whether our signal ends it. Returns false without a command. */
bool target_pass_signal(const struct target *t, int number, bool typed);
/* Asks a command to end, after which on_end comes as usual. A process is just no longer watched. */
void target_release(struct target *t);
