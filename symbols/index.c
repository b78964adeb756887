#include "symbols/index.h"

#include <glib.h>
#include <stdlib.h>

#include "base/array.h"

#define QSORT_MAX_KEYS 16384

void index_init(struct index *x, uint64_t base, uint64_t most_entries)
{
	*x = (struct index){ base, .room = MIN(most_entries, INDEX_MAX_ENTRIES) };
	x->keys = g_new(uint64_t, x->room);
}

void index_add(struct index *x, uint64_t address, uint32_t entry)
{
	if (x->len < x->room && address - x->base <= UINT32_MAX)
		x->keys[x->len++] = (address - x->base) << 32 | entry;
	else
		x->partial = true;
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* qsort() takes as much memory again, so a long array is first split by its keys' bits. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each bit */
static void sort(uint64_t *keys, size_t n, int bit)
{
	size_t low = 0;

	if (n <= QSORT_MAX_KEYS || bit < 0) {
		qsort(keys, n, sizeof(*keys), by_value);
		return;
	}
	for (size_t i = 0; i < n; i++) {
		uint64_t key = keys[i];

		keys[i] = keys[low];
		keys[low] = key;
		low += ~key >> bit & 1;
	}
	sort(keys, low, bit - 1);
	sort(keys + low, n - low, bit - 1);
}

void index_finish(struct index *x)
{
	x->keys = g_renew(uint64_t, x->keys, x->room = x->len);
	if (x->len)
		sort(x->keys, x->len, 63);
}

size_t index_count_to(const struct index *x, uint64_t address)
{
	size_t low = 0, high = x->len;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (index_address(x, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void index_clear(struct index *x)
{
	g_free(x->keys);
	*x = (struct index){ 0 };
}
