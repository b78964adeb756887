/* What `record` watches: a command that it starts, a running process, or just the host. */
#pragma once

#include "agent/agent.h"

struct target {
	char **command; /* or NULL */
	pid_t pid;      /* of the process, or of the command once it runs; or 0 */
	bool all_cpus;
	void (*on_end)(struct target *t);
	void *data;

	uv_poll_t poll;
	int pid_fd;
	bool running, terminated;
	int status; /* the command's, as a shell would give it */
};

/* Starts the command or finds the process, and has the agent follow it and its children. */
int target_start(struct target *t, struct agent *agent, uv_loop_t *loop, struct error *err);
/* Sends a signal to a command that is still running. */
void target_signal(const struct target *t, int number);
/* Asks a command to end, after which on_end comes as usual. A process is just no longer watched. */
void target_release(struct target *t);
