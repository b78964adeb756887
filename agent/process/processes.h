/* Every process's command, environment and executable mappings, as of the last change applied. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "agent/labels/environment.h"
#include "agent/process/mappings.h"
#include "bpf/shared.h"

struct process {
	uint32_t pid, parent;
	char command[16];
	GArray *mappings;
	int64_t began_ns;  /* its last fork or exec; 0 if that was not seen */
	int64_t known_ns;  /* when all of its mappings were last known */
	int64_t exit_ns;   /* 0 until its first thread exits */
	int64_t looked_ns; /* the last loss after which it was seen to exist */
	/* As in its samples; 0 until one says. The first two tell programs with one PID apart. */
	uint64_t started_ns, start_stack;
	uint32_t mount_namespace;
	bool forked; /* and it has not called exec since */

	struct environment *environment; /* shared with its forks, until they exec */
};

struct processes;

struct processes *processes_new(void);
/* A change_fn. Changes must come in order of time. */
void processes_apply(void *processes, const struct change *change);
/* Valid until the next change or sweep. NULL for an unknown process. */
struct process *processes_find(struct processes *table, uint32_t pid);
/* The process that a sample is of, read afresh if it may have changed unseen. NULL without a PID.
 */
struct process *processes_sampled(struct processes *table, const struct sample_record *r);
/* Forgets the processes that ended well before now_ns. */
void processes_sweep(struct processes *table, int64_t now_ns);
/* Reads all processes from /proc. */
void processes_scan(struct processes *table);
/* Changes were lost, at some time up to until_ns. */
void processes_doubt(struct processes *table, int64_t until_ns);
/* Forgets them all, as if their changes had been lost. Returns how many there were. */
unsigned int processes_forget(struct processes *table, int64_t now_ns);
void processes_free(struct processes *table); /* accepts NULL */
