#include "batch/envelope.h"

#include <stdint.h>
#include <string.h>
#include <zstd.h>

#define LEVEL 3
/* Clearing the level's own tables would take longer than compressing a usual batch. */
#define TABLE_BITS 13
#define SMALL_BYTES (256 << 10)

/* The header is a skippable zstd frame of 12 bytes, so `zstd -d` yields the bare protobuf. */
static const uint8_t magic[12] = { 0x5a, 0x2a, 0x4d, 0x18, 12, 0, 0, 0, 'S', 'A', 'C', 'C' };

struct header {
	uint8_t magic[sizeof(magic)];
	uint32_t version_le;
	uint32_t frame_bytes_le;
};
_Static_assert(sizeof(struct header) == ENVELOPE_HEADER_BYTES, "part of the format");

static int too_large(struct error *err, const char *state, int limit)
{
	return error_set(err, -EMSGSIZE, "oversized batch: the limit is %d MiB %s", limit >> 20,
			 state);
}

int envelope_oversized(struct error *err)
{
	return too_large(err, "compressed", ENVELOPE_MAX_BYTES);
}

int envelope_seal(const void *content, size_t len, GBytes **out, struct error *err)
{
	if (len > ENVELOPE_MAX_CONTENT_BYTES)
		return too_large(err, "decompressed", ENVELOPE_MAX_CONTENT_BYTES);

	size_t room = ZSTD_compressBound(len);
	g_autofree struct header *h = g_malloc(sizeof(*h) + room);
	ZSTD_CCtx *zstd = ZSTD_createCCtx();

	if (!zstd)
		return error_set(err, -ENOMEM, "compress a batch: out of memory");
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, LEVEL);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
	if (len < SMALL_BYTES) {
		ZSTD_CCtx_setParameter(zstd, ZSTD_c_hashLog, TABLE_BITS);
		ZSTD_CCtx_setParameter(zstd, ZSTD_c_chainLog, TABLE_BITS);
	}
	size_t n = ZSTD_compress2(zstd, h + 1, room, content, len);
	ZSTD_freeCCtx(zstd);
	if (ZSTD_isError(n))
		return error_set(err, -EIO, "compress a batch: %s", ZSTD_getErrorName(n));
	if (sizeof(*h) + n > ENVELOPE_MAX_BYTES)
		return envelope_oversized(err);

	memcpy(h->magic, magic, sizeof(magic));
	h->version_le = GUINT32_TO_LE(ENVELOPE_VERSION);
	h->frame_bytes_le = GUINT32_TO_LE((uint32_t)n);
	*out = g_bytes_new(h, sizeof(*h) + n);
	return 0;
}

int envelope_measure(const void *data, size_t len, size_t *size, struct error *err)
{
	struct header h;

	if (len == 0)
		return error_set(err, -ENODATA, "not a batch: it is empty");
	if (memcmp(data, magic, MIN(len, sizeof(magic))) != 0)
		return error_set(err, -EBADMSG, "not a batch: it lacks Saccade's header");
	if (len < sizeof(h))
		return error_set(err, -ENODATA, "cut batch: it ends inside its header");
	memcpy(&h, data, sizeof(h));

	uint32_t version = GUINT32_FROM_LE(h.version_le);
	uint64_t total = sizeof(h) + (uint64_t)GUINT32_FROM_LE(h.frame_bytes_le);

	if (version == 0)
		return error_set(err, -EBADMSG, "damaged batch: there is no format version 0");
	if (version > ENVELOPE_VERSION)
		return error_set(
			err, -EPROTO,
			"the batch has format version %u, and this release reads up to %d; "
			"upgrade Saccade here",
			version, ENVELOPE_VERSION);
	if (total > ENVELOPE_MAX_BYTES)
		return envelope_oversized(err);
	if (total > len)
		return error_set(err, -ENODATA, "cut batch: only %zu of its %zu bytes are there",
				 len, (size_t)total);
	*size = total;
	return 0;
}

int envelope_open(const void *data, size_t len, GBytes **content, struct error *err)
{
	size_t size;
	int rc = envelope_measure(data, len, &size, err);

	if (rc < 0)
		return rc;
	if (size < len)
		return error_set(err, -EBADMSG, "%zu bytes follow the batch; send one at a time",
				 len - size);

	const char *frame = (const char *)data + ENVELOPE_HEADER_BYTES;
	size_t frame_len = len - ENVELOPE_HEADER_BYTES;
	unsigned long long plain_len = ZSTD_getFrameContentSize(frame, frame_len);

	if (plain_len == ZSTD_CONTENTSIZE_ERROR || plain_len == ZSTD_CONTENTSIZE_UNKNOWN)
		return error_set(err, -EBADMSG, "damaged batch: no zstd frame with a stated size");
	if (plain_len > ENVELOPE_MAX_CONTENT_BYTES)
		return too_large(err, "decompressed", ENVELOPE_MAX_CONTENT_BYTES);

	g_autofree void *plain = g_malloc(plain_len + 1);
	size_t n = ZSTD_decompress(plain, plain_len, frame, frame_len);

	if (ZSTD_isError(n))
		return error_set(err, -EBADMSG, "damaged batch: %s", ZSTD_getErrorName(n));
	*content = g_bytes_new_take(g_steal_pointer(&plain), n);
	return 0;
}

size_t envelope_content_bytes(const void *data, size_t len)
{
	struct error unused;
	size_t size;

	if (envelope_measure(data, len, &size, &unused) < 0 || size < len)
		return 0;

	unsigned long long stated = ZSTD_getFrameContentSize(
		(const char *)data + ENVELOPE_HEADER_BYTES, len - ENVELOPE_HEADER_BYTES);

	return stated > ENVELOPE_MAX_CONTENT_BYTES ? 0 : (size_t)stated;
}

size_t envelope_find(const void *data, size_t len)
{
	const char *found = memmem(data, len, magic, sizeof(magic));

	return found ? (size_t)(found - (const char *)data) : len;
}
