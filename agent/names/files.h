/* The files that processes have mapped, and what has been looked up in them, within limits. */
#pragma once

#include "agent/names/reach.h"
#include "symbols/image.h"

/* All pointers last until files_trim() or files_tidy(). */
struct file_place {
	const struct image *image;
	uint64_t address, start; /* as the file counts them; the same where no function is known */
	const char *name;        /* NULL where no function is known */
	const struct step *step;
	bool ours; /* the file would be found without the process */
};

struct files;

struct files *files_new(void);
/* NULL if it cannot be had, or is not an ELF file. */
const struct image *files_image(struct files *f, const struct seeker *who, struct backing *b);
/* False likewise. offset is in the file. */
bool files_place(struct files *f, const struct seeker *who, struct backing *b, uint64_t offset,
		 struct file_place *out);
/* Call after each sample: keeps memory and descriptors to their limits. */
void files_trim(struct files *f);
void files_limit(struct files *f, size_t bytes);
size_t files_bytes(const struct files *f);
/* Call after each turn of samples: lets go of files, so that their mounts can go. */
void files_tidy(struct files *f, int64_t now_ns);
/* How often a file could not be read, or not whole, since the last call. */
uint64_t files_take_unreadable(struct files *f);
void files_free(struct files *f); /* accepts NULL */
