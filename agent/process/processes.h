/* Every process's command, cgroup and executable mappings, as of the last change applied. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "agent/process/cgroup.h"
#include "agent/process/change.h"

/* Tells apart the files on this host, and a file from what it held before. */
struct file_key {
	uint64_t device, inode;
	int64_t size, changed_ns;
};

struct mapping {
	uint64_t start, end, offset, inode;
	int64_t time_ns; /* when the file was known to be there */
	char *path;      /* a GRefString */
	/* The namer's notes. */
	enum {
		FILE_UNTRIED,
		FILE_FOUND,
		FILE_UNREADABLE
	} state;
	struct file_key file;
};

struct process {
	uint32_t pid;
	char command[16];
	GArray *mappings; /* struct mapping, ascending and apart */
	struct cgroup_labels cgroup;
	bool cgroup_read;
	bool in_exec; /* its registers are still the old program's */
	uint64_t cgroup_id;
	int64_t exit_ns; /* 0 until its first thread exits */
};

struct processes;

struct processes *processes_new(void);
/* A change_fn. Changes must come in order of time. */
void processes_apply(void *processes, const struct change *change);
/* Valid until the next change or sweep. NULL for an unknown process. */
struct process *processes_find(struct processes *table, uint32_t pid);
/* Forgets the processes that ended well before now_ns. */
void processes_sweep(struct processes *table, int64_t now_ns);
/* Starts again from /proc, after changes were lost. */
void processes_rescan(struct processes *table);
void processes_free(struct processes *table); /* accepts NULL */

struct mapping *process_mapping_at(const struct process *p, uint64_t address);
/* Reads the cgroup if the process is new or has moved. One that has gone keeps its parent's. */
void process_note_cgroup(struct process *p, uint64_t cgroup_id);
/* Its container, or else its systemd service, or else its command. */
const char *process_service(const struct process *p);
