/* One ELF file's identity and functions. It keeps nothing of the file open or mapped. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "symbols/symtab.h"

typedef struct image {
	char *id; /* the build ID in hex, or "xxh3:" and a hash of the content */
	struct symtab *symbols;
	GArray *segments;
} Image;

/* Both take any bytes. debug_dir, or NULL, holds separate debug files under .build-id/. */
int image_read(int fd, const char *debug_dir, struct image **out, struct error *err);
int image_from_memory(void *data, size_t len, struct image **out, struct error *err);
/* The address that the file's symbols give to the byte at this offset in the file. */
uint64_t image_address(const struct image *image, uint64_t file_offset);
struct function {
	uint64_t start;
	char name[SYMTAB_MAX_NAME + 1]; /* still mangled; empty if only its bounds are known */
};

/* The function around address, if any. fd is the file that image was read from. */
bool image_function(const struct image *image, int fd, uint64_t address, struct function *out);
void image_free(struct image *image); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, image_free)

/* The GNU build ID among ELF notes in this host's byte order, in hex, or NULL. */
char *build_id_in_notes(const void *notes, size_t len);
