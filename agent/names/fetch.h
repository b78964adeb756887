/* Finds and reads a mapping's file, without ever waiting long for it. */
#pragma once

#include "agent/names/reach.h"
#include "symbols/image.h"

typedef struct fetch {
	struct seeker who;
	struct backing backing; /* a copy */
	int path_fd;
	struct stat st;
	bool remote, ours;   /* see reach.h */
	int fd;              /* for reading; -1 if it is remote */
	size_t room_bytes;   /* for its index, and for a copy */
	struct image *image; /* NULL if it is not an ELF file, or has not been read */
} Fetch;

/* NULL if the file cannot be had. */
struct fetch *fetch_find(const struct seeker *who, const struct backing *b);
/* Reads its image, with its debug file. On failure, *f is gone. */
bool fetch_image(struct fetch **f, size_t room_bytes);
/* Whether the process has at address what the file has at offset, give or take breakpoints. */
bool fetch_same_code(const struct seeker *who, const struct backing *b, uint64_t address,
		     uint64_t offset, bool *known);
void fetch_free(struct fetch *f); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fetch, fetch_free)
