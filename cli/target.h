/* What a command watches: a command that it starts, a running process or thread, or nothing. */
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "base/error.h"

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

/* Finds the process, or forks for the command, which then waits. */
int target_open(struct target *t, struct error *err);
/* Lets the command run, and watches for the end. If this fails, or is never called, it does not
 * run. */
int target_start(struct target *t, uv_loop_t *loop, struct error *err);
/* Sends a signal to a command that is still running. */
void target_signal(const struct target *t, int number);
/* Asks a command to end, after which on_end comes as usual. A process is just no longer watched. */
void target_release(struct target *t);
