/* What `record` watches: a command that it starts, a running process, or just the host. */
#pragma once

#include "agent/agent.h"

struct target {
	char **command; /* or NULL */
	uint32_t pid;   /* or 0 */
	bool all_cpus;
	void (*on_end)(struct target *t);
	void *data;

	uv_process_t process;
	uv_poll_t poll;
	int pid_fd;
	bool running, terminated;
	int status; /* the command's, as a shell would give it */
};

/* Starts the command or finds the process, and has the agent follow it and its children. */
int target_start(struct target *t, struct agent *agent, uv_loop_t *loop, struct error *err);
/* Passes a signal that we got on to the command, unless the terminal has sent it one too. */
void target_forward(struct target *t, int signal);
/* Asks a command to end, after which on_end comes as usual. A process is just no longer watched. */
void target_release(struct target *t);
