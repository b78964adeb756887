/* One process's executable memory. The kernel reports no unmapping, so old parts may linger. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "agent/process/change.h"

/* Tells apart the files on this host, and a file from what it held before. */
struct file_key {
	uint64_t inode;
	int64_t size, changed_ns;
	uint64_t variant; /* images of file systems can have all of the above in common */
};

/* What one call mapped. Its pieces share it, also across forks. */
struct backing {
	uint64_t start, end, offset;
	uint64_t device, inode;
	int64_t time_ns; /* when the file was known to be there */
	char *path;      /* a GRefString; a file's starts with a slash */
	bool is_program; /* the first file of its process */

	/* The walker's notes. */
	struct file_key file; /* all zero until it is found */
	uint64_t shift;       /* what a guessed offset turned out to be short by */
	uint32_t failed_pid;  /* through which it was last not found */
	uint32_t failures;    /* in a row */
	int64_t failed_ns;
};

struct mapping {
	uint64_t start, end;
	struct backing *own;
	/* The file that was here before, if this could be a copy of it, as on huge pages. */
	struct backing *under;
	enum {
		COPY_UNCHECKED,
		COPY_TRUE,
		COPY_FALSE
	} copy;
};

/* An array of struct mapping, ascending and apart. */
GArray *mappings_new(void);
void mappings_add(GArray *mappings, const struct change *c);
void mappings_copy(GArray *to, const GArray *from);
/* For mappings read afresh: those that were already known have been there all along. */
void mappings_keep_known(GArray *fresh, const GArray *known);
/* Forgets the files that could have been unloaded. */
void mappings_drop_libraries(GArray *mappings);
/* Roughly what all processes' mappings take. */
size_t mappings_bytes(void);
/* How many have found no room, in all processes, since the last call. */
uint64_t mappings_take_dropped(void);
struct mapping *mappings_at(const GArray *mappings, uint64_t address);

static inline bool backing_is_file(const struct backing *b)
{
	return *b->path == '/';
}

/* Whether memory of this name could hold a copy of a file's code. */
bool could_be_copy(const char *path);
