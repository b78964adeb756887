#include "symbols/symtab.h"

#include <string.h>

#include "base/array.h"

#define MAX_NAMES_BYTES (256 << 20)
#define MAX_SYMBOLS (4 << 20)

struct symbol {
	uint64_t start;
	uint32_t size;
	uint32_t name; /* offset in names */
	uint32_t rank;
};

struct symtab {
	GArray *symbols;
	GByteArray *names;
};

struct symtab *symtab_new(void)
{
	struct symtab *t = g_new(struct symtab, 1);

	*t = (struct symtab){ ARRAY_OF(struct symbol), g_byte_array_new() };
	return t;
}

void symtab_add(struct symtab *t, uint64_t start, uint64_t size, const char *name, uint32_t rank)
{
	struct symbol symbol = { start, (uint32_t)MIN(size, UINT32_MAX), t->names->len, rank };

	if (t->names->len > MAX_NAMES_BYTES || t->symbols->len == MAX_SYMBOLS)
		return;
	g_array_append_val(t->symbols, symbol);
	g_byte_array_append(t->names, (const guint8 *)name,
			    (guint)strnlen(name, FUNCTION_MAX_NAME));
	g_byte_array_append(t->names, (const guint8 *)"", 1);
}

static int by_start_then_rank(const void *pa, const void *pb)
{
	const struct symbol *a = pa, *b = pb;

	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(b->rank, a->rank);
}

void symtab_finish(struct symtab *t, uint64_t end)
{
	struct symbol *symbols = (struct symbol *)(void *)t->symbols->data;
	guint n = 0;

	g_array_sort(t->symbols, by_start_then_rank);
	for (guint i = 0; i < t->symbols->len; i++)
		if (n == 0 || symbols[i].start != symbols[n - 1].start)
			symbols[n++] = symbols[i];
	for (guint i = 0; i < n; i++) {
		uint64_t next = MIN(i + 1 < n ? symbols[i + 1].start : end, end);

		if (symbols[i].size == 0 && next > symbols[i].start)
			symbols[i].size = (uint32_t)MIN(next - symbols[i].start, UINT32_MAX);
	}
	g_array_set_size(t->symbols, n);
}

const char *symtab_find(const struct symtab *t, uint64_t address, uint64_t *start)
{
	guint low = 0, high = t->symbols->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (ARRAY_AT(t->symbols, struct symbol, middle)->start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == 0)
		return NULL;

	const struct symbol *s = ARRAY_AT(t->symbols, struct symbol, low - 1);
	if (address - s->start >= s->size)
		return NULL;
	*start = s->start;
	return (const char *)t->names->data + s->name;
}

void symtab_free(struct symtab *t)
{
	if (!t)
		return;
	g_array_unref(t->symbols);
	g_byte_array_unref(t->names);
	g_free(t);
}
