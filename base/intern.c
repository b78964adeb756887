#include "base/intern.h"

#include <string.h>
#include <xxhash.h>

#include "base/array.h"

#define FIRST_SLOTS 256

/* A GHashTable would take an allocation for each key, and most are a dozen bytes. */
struct intern {
	GString *keys;      /* end to end */
	struct vector ends; /* size_t, by number */
	struct slot {
		uint32_t hash, number; /* plus one; 0 if it is free */
	} * slots;
	size_t mask;
};

struct intern *intern_new(void)
{
	struct intern *t = g_new(struct intern, 1);

	*t = (struct intern){
		g_string_new(NULL), { 0 }, g_new0(struct slot, FIRST_SLOTS), FIRST_SLOTS - 1
	};
	return t;
}

static void grow(struct intern *t)
{
	g_autofree struct slot *old = t->slots;
	size_t n = t->mask + 1;

	t->slots = g_new0(struct slot, 2 * n);
	t->mask = 2 * n - 1;
	for (size_t i = 0; i < n; i++) {
		size_t at = old[i].hash & t->mask;

		while (old[i].number && t->slots[at].number)
			at = (at + 1) & t->mask;
		if (old[i].number)
			t->slots[at] = old[i];
	}
}

static bool holds(const struct intern *t, uint32_t number, const void *key, size_t len)
{
	const size_t *end = (const size_t *)t->ends.data + number;
	size_t start = number ? end[-1] : 0;

	return *end - start == len && memcmp(t->keys->str + start, key, len) == 0;
}

uint32_t intern_add(struct intern *t, const void *key, size_t len, bool *added)
{
	uint32_t hash = (uint32_t)XXH3_64bits(key, len);
	size_t at = hash & t->mask;

	while (t->slots[at].number &&
	       (t->slots[at].hash != hash || !holds(t, t->slots[at].number - 1, key, len)))
		at = (at + 1) & t->mask;
	if (added)
		*added = !t->slots[at].number;
	if (t->slots[at].number)
		return t->slots[at].number - 1;
	g_string_append_len(t->keys, key, (gssize)len);
	VECTOR_ADD(&t->ends, size_t, t->keys->len);
	t->slots[at] = (struct slot){ hash, (uint32_t)t->ends.len };
	if (t->ends.len > t->mask / 4 * 3)
		grow(t);
	return (uint32_t)t->ends.len - 1;
}

void intern_free(struct intern *t)
{
	if (!t)
		return;
	g_string_free(t->keys, TRUE);
	g_free(t->ends.data);
	g_free(t->slots);
	g_free(t);
}
