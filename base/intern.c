#include "base/intern.h"

#include <string.h>
#include <xxhash.h>

struct key {
	const void *bytes;
	size_t len;
	uint32_t number;
};

struct intern {
	GHashTable *keys;
};

static guint key_hash(const void *p)
{
	const struct key *key = p;

	return (guint)XXH3_64bits(key->bytes, key->len);
}

static gboolean key_equal(const void *pa, const void *pb)
{
	const struct key *a = pa, *b = pb;

	return a->len == b->len && memcmp(a->bytes, b->bytes, a->len) == 0;
}

struct intern *intern_new(void)
{
	struct intern *t = g_new(struct intern, 1);

	t->keys = g_hash_table_new_full(key_hash, key_equal, g_free, NULL);
	return t;
}

uint32_t intern_add(struct intern *t, const void *key, size_t len, bool *added)
{
	struct key *found = g_hash_table_lookup(t->keys, &(struct key){ key, len, 0 });

	if (added)
		*added = !found;
	if (found)
		return found->number;

	uint32_t number = g_hash_table_size(t->keys);
	struct key *copy = g_malloc(sizeof(*copy) + len);

	*copy = (struct key){ memcpy(copy + 1, key, len), len, number };
	g_hash_table_add(t->keys, copy);
	return number;
}

void intern_free(struct intern *t)
{
	if (!t)
		return;
	g_hash_table_unref(t->keys);
	g_free(t);
}
