#include "symbols/section.h"

#include <glib.h>
#include <string.h>
#include <unistd.h>

#define TEXT_PIECE_BYTES 128

static size_t read_file(const struct reader *r, uint64_t offset, void *out, size_t len)
{
	if (r->memory) {
		len = offset < r->size ? MIN(len, r->size - offset) : 0;
		memcpy(out, r->memory + (len ? offset : 0), len);
		return len;
	}

	ssize_t n = pread(r->fd, out, len, (off_t)offset);
	return n < 0 ? 0 : (size_t)n;
}

static size_t read_through_blocks(struct reader *r, uint64_t offset, void *out, size_t len)
{
	unsigned int i = 0;

	while (i < READER_BLOCKS && (offset < r->blocks[i].offset ||
				     offset + len > r->blocks[i].offset + r->blocks[i].size))
		i++;
	if (i == READER_BLOCKS) {
		i = r->oldest++ % READER_BLOCKS;
		/* Searches go backwards as well. */
		r->blocks[i].offset = offset - offset % (READER_BLOCK_BYTES / 2);
		r->blocks[i].size =
			read_file(r, r->blocks[i].offset, r->blocks[i].bytes, READER_BLOCK_BYTES);
	}

	size_t skip = offset - r->blocks[i].offset;
	len = skip < r->blocks[i].size ? MIN(len, r->blocks[i].size - skip) : 0;
	memcpy(out, r->blocks[i].bytes + skip, len);
	return len;
}

size_t section_read(struct reader *r, const struct section *s, uint64_t at, void *out, size_t len)
{
	if (at >= s->size)
		return 0;
	len = MIN(len, s->size - at);
	if (s->bytes) {
		memcpy(out, s->bytes + at, len);
		return len;
	}

	size_t n = r->memory || len > READER_BLOCK_BYTES / 2
			   ? read_file(r, s->offset + at, out, len)
			   : read_through_blocks(r, s->offset + at, out, len);
	r->failed |= n < len;
	return n;
}

uint64_t section_number(struct reader *r, const struct section *s, uint64_t at, size_t bytes)
{
	uint64_t number = 0;

	return section_read(r, s, at, &number, bytes) == bytes ? GUINT64_FROM_LE(number) : 0;
}

void section_text(struct reader *r, const struct section *s, uint64_t at, char *out, size_t size)
{
	size_t len = 0, n;

	do {
		n = section_read(r, s, at + len, out + len, MIN(TEXT_PIECE_BYTES, size - 1 - len));
		len += n;
	} while (n && !memchr(out + len - n, 0, n));
	out[len] = 0;
}

bool section_load(struct reader *r, struct section *s, size_t *allowance)
{
	if (s->bytes || !s->size)
		return true;
	if (s->size > *allowance)
		return false;

	g_autofree uint8_t *bytes = g_malloc(s->size);
	if (section_read(r, s, 0, bytes, s->size) < s->size)
		return false;
	s->bytes = g_steal_pointer(&bytes);
	*allowance -= s->size;
	return true;
}

void section_clear(struct section *s)
{
	g_free(s->bytes);
	*s = (struct section){ 0 };
}

uint64_t cursor_number(struct cursor *c, size_t bytes)
{
	uint64_t end = MIN(c->end, c->section->size);

	if (c->at > end || bytes > end - c->at) {
		c->overrun = true;
		return 0;
	}
	c->at += bytes;
	return section_number(c->reader, c->section, c->at - bytes, bytes);
}

static uint64_t read_leb(struct cursor *c, size_t *bits)
{
	uint64_t number = 0, byte;

	*bits = 0;
	do {
		byte = cursor_number(c, 1);
		number |= (byte & 0x7f) << *bits;
		*bits += 7;
	} while ((byte & 0x80) && *bits < 64);
	return number;
}

uint64_t cursor_uleb(struct cursor *c)
{
	size_t bits;

	return read_leb(c, &bits);
}

int64_t cursor_sleb(struct cursor *c)
{
	size_t bits;
	uint64_t number = read_leb(c, &bits);

	return sign_extend(number, MIN(bits, 64));
}
