/*
 * Reads parts of a file that anyone may have written, and may still be writing. Nothing is mapped,
 * since a file that shrinks would raise SIGBUS, and nothing is read whole unless that is asked for.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define READER_BLOCKS 4
#define READER_BLOCK_BYTES 2048

struct section {
	uint64_t offset, size; /* in the file */
	uint64_t address;
	uint8_t *bytes; /* its own copy, or NULL */
};

/* For one piece of work. Set fd, or memory and size, and leave the rest zero. */
struct reader {
	int fd;
	const uint8_t *memory;
	size_t size;
	size_t most_indexed; /* symbols; 0: no limit of its own */
	bool failed;         /* some bytes could not be had */
	struct {
		uint64_t offset, size;
		uint8_t bytes[READER_BLOCK_BYTES];
	} blocks[READER_BLOCKS];
	unsigned int oldest;
};

/* Returns how many of the bytes are inside the section, and could be read. */
size_t section_read(struct reader *r, const struct section *s, uint64_t at, void *out, size_t len);
/* Little-endian, as every supported architecture is. 0 if it is not all inside the section. */
uint64_t section_number(struct reader *r, const struct section *s, uint64_t at, size_t bytes);
/* Cuts the text to fit size, with its NUL. */
void section_text(struct reader *r, const struct section *s, uint64_t at, char *out, size_t size);
/* Gives s its own copy if that fits *allowance, which it lowers. Returns whether s needs no file.
 */
bool section_load(struct reader *r, struct section *s, size_t *allowance);
void section_clear(struct section *s);

/* Reads on from a place. Past the end it gives zeros, and says so in `overrun`. */
struct cursor {
	struct reader *reader;
	const struct section *section;
	uint64_t at, end;
	bool overrun;
};

uint64_t cursor_number(struct cursor *c, size_t bytes);
uint64_t cursor_uleb(struct cursor *c);
int64_t cursor_sleb(struct cursor *c);

static inline int64_t sign_extend(uint64_t number, size_t bits)
{
	uint64_t sign = UINT64_C(1) << (bits - 1);

	return (int64_t)((number ^ sign) - sign);
}
