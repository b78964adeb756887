/*
 * One ELF file's identity, functions and unwind rules. It holds small sections and indexes, and
 * reads the rest when asked, from a descriptor that the caller keeps. All of this takes any bytes.
 */
#pragma once

#include "base/error.h"
#include "symbols/demangle.h"
#include "symbols/function.h"
#include "symbols/layout.h"
#include "symbols/step.h"

typedef struct image {
	char *id; /* the build ID in hex, or "xxh3:" and a hash of the content */
	bool has_build_id, has_symtab;
	bool partial;     /* a limit or damage has cost it names or rules */
	bool needs_file;  /* for names and rules; or else only for code that has no rules */
	char *debug_link; /* the name of its debug file, or NULL */
	struct image_parts *parts;
} Image;

struct image_opts {
	size_t copy_bytes;  /* how much of the file to hold in memory */
	size_t index_bytes; /* the most for its index of functions; 0: as much as any may have */
	bool only_copy;     /* leave out what does not fit that */
};

/* opts may be NULL. */
int image_read(int fd, const struct image_opts *opts, struct image **out, struct error *err);
/* Borrows the data for as long as the image lasts. */
int image_from_memory(const void *data, size_t len, struct image **out, struct error *err);
/* Whether fd has the identity of image. */
bool image_is_in(const struct image *image, int fd);
/* Takes the names of a debug file, if it is this image's by build ID or by the link's checksum. */
bool image_add_debug_file(struct image *image, int fd);

/* What is known of one address. */
struct place {
	bool in_function;
	struct function function;
	struct step step;
};

/* fd is the file that image was read from, or -1. Fails if it was needed, and could not be read. */
bool image_place(const struct image *image, int fd, uint64_t address, struct place *out);
/* The function around address, if any. */
bool image_function(const struct image *image, int fd, uint64_t address, struct function *out);

/* The address that the file's symbols give to the byte at this offset in the file. */
uint64_t image_address(const struct image *image, uint64_t file_offset);
/* The offset of the code that is loaded this far from the file's first byte. */
uint64_t image_offset_of_loaded(const struct image *image, uint64_t distance);
size_t image_bytes(const struct image *image);
void image_free(struct image *image); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, image_free)
