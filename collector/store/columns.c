#include "collector/store/columns.h"

#include <zstd.h>

#include "base/array.h"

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

void columns_put(struct column_draft *d, int column, uint64_t value)
{
	if (!d->integers[column])
		d->integers[column] = g_array_sized_new(FALSE, FALSE, sizeof(value), 64);
	g_array_append_val(d->integers[column], value);
}

void columns_put_reals(struct column_draft *d, int column, const double *values, size_t n)
{
	if (!d->reals[column])
		d->reals[column] = ARRAY_OF(double);
	g_array_append_vals(d->reals[column], values, (guint)n);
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

static void *steal(GArray **array, size_t *len)
{
	*len = *array ? (*array)->len : 0;
	return *array ? g_array_free(g_steal_pointer(array), FALSE) : NULL;
}

GBytes *columns_pack(struct column_draft *d)
{
	Saccade__Column columns[MAX_COLUMNS], *list[MAX_COLUMNS];
	Columns all = SACCADE__COLUMNS__INIT;

	for (int i = 0; i < MAX_COLUMNS; i++) {
		saccade__column__init(list[i] = &columns[i]);
		columns[i].integers = steal(&d->integers[i], &columns[i].n_integers);
		columns[i].reals = steal(&d->reals[i], &columns[i].n_reals);
	}
	all.columns = list;
	all.n_columns = MAX_COLUMNS;

	g_autofree uint8_t *plain = g_malloc(saccade__columns__get_packed_size(&all));
	size_t len = saccade__columns__pack(&all, plain);

	for (int i = 0; i < MAX_COLUMNS; i++) {
		g_free(columns[i].integers);
		g_free(columns[i].reals);
	}
	return compress(plain, len);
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
	g_autoptr(Columns) c = ZSTD_isError(n) ? NULL : saccade__columns__unpack(NULL, n, plain);

	return c && c->n_columns == MAX_COLUMNS ? g_steal_pointer(&c) : NULL;
}

void columns_free(Columns *c)
{
	if (c)
		saccade__columns__free_unpacked(c, NULL);
}
