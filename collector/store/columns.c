#include "collector/store/columns.h"

#include <string.h>
#include <zstd.h>

#define LEVEL 1
#define MAX_PLAIN_BYTES (1u << 30)

static void free_compressor(void *context)
{
	ZSTD_freeCCtx(context);
}

static void free_decompressor(void *context)
{
	ZSTD_freeDCtx(context);
}

/* Making a context takes longer than a small value does. */
static GPrivate compressor = G_PRIVATE_INIT(free_compressor);
static GPrivate decompressor = G_PRIVATE_INIT(free_decompressor);

void columns_put_reals(struct column_draft *d, int column, const double *values, size_t n)
{
	memcpy(vector_extend(&d->reals[column], n, sizeof(*values)), values, n * sizeof(*values));
}

static GBytes *compress(const void *plain, size_t len)
{
	size_t room = ZSTD_compressBound(len);
	void *packed = g_malloc(room);

	if (!g_private_get(&compressor))
		g_private_set(&compressor, ZSTD_createCCtx());

	ZSTD_CCtx *zstd = g_private_get(&compressor);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, LEVEL);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);

	size_t n = ZSTD_compress2(zstd, packed, room, plain, len);
	if (ZSTD_isError(n))
		g_error("cannot compress: %s", ZSTD_getErrorName(n));
	return g_bytes_new_take(g_realloc(packed, n), n);
}

GBytes *columns_pack(struct column_draft *d)
{
	Saccade__Column columns[MAX_COLUMNS], *list[MAX_COLUMNS];
	Columns all = SACCADE__COLUMNS__INIT;

	for (int i = 0; i < MAX_COLUMNS; i++) {
		saccade__column__init(list[i] = &columns[i]);
		columns[i].integers = d->integers[i].data;
		columns[i].n_integers = d->integers[i].len;
		columns[i].reals = d->reals[i].data;
		columns[i].n_reals = d->reals[i].len;
		if (columns[i].n_integers || columns[i].n_reals)
			all.n_columns = (size_t)i + 1;
	}
	*d = (struct column_draft){ 0 };
	all.columns = list;

	g_autofree uint8_t *plain = g_malloc(saccade__columns__get_packed_size(&all));
	size_t len = saccade__columns__pack(&all, plain);

	for (int i = 0; i < MAX_COLUMNS; i++) {
		g_free(columns[i].integers);
		g_free(columns[i].reals);
	}
	return compress(plain, len);
}

size_t columns_measure(const void *data, size_t len)
{
	size_t size = ZSTD_findFrameCompressedSize(data, len);

	return ZSTD_isError(size) ? 0 : size;
}

Columns *columns_unpack(const void *data, size_t len)
{
	unsigned long long size = ZSTD_getFrameContentSize(data, len);

	if (size > MAX_PLAIN_BYTES)
		return NULL;
	if (!g_private_get(&decompressor))
		g_private_set(&decompressor, ZSTD_createDCtx());

	g_autofree uint8_t *plain = g_malloc(size + 1);
	size_t n = ZSTD_decompressDCtx(g_private_get(&decompressor), plain, size, data, len);
	return ZSTD_isError(n) ? NULL : saccade__columns__unpack(NULL, n, plain);
}

void columns_free(Columns *c)
{
	if (c)
		saccade__columns__free_unpacked(c, NULL);
}
