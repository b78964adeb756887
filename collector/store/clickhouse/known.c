#include "collector/store/clickhouse/known.h"

#include <glib.h>

#define FIRST_SLOTS 1024
#define MOST_SLOTS (1 << 22)
#define PROBES 8

struct slot {
	uint64_t id;
	uint64_t shards; /* a bit for each; none if it is free */
};

struct known {
	struct slot *slots;
	size_t mask;
};

struct known *known_new(void)
{
	return g_memdup2(&(struct known){ g_new0(struct slot, FIRST_SLOTS), FIRST_SLOTS - 1 },
			 sizeof(struct known));
}

void known_free(struct known *k)
{
	g_free(k->slots);
	g_free(k);
}

void known_expect(const struct known *k, uint64_t id)
{
	__builtin_prefetch(&k->slots[id & k->mask]);
}

/* Its own, or else a free one, or NULL. */
static struct slot *find(const struct known *k, uint64_t id)
{
	struct slot *spare = NULL;

	for (size_t i = 0; i < PROBES; i++) {
		struct slot *s = &k->slots[(id + i) & k->mask];

		if (s->id == id)
			return s;
		spare = spare || s->shards ? spare : s;
	}
	return spare;
}

static void grow(struct known *k)
{
	g_autofree struct slot *old = k->slots;
	size_t n = k->mask + 1;

	*k = (struct known){ g_new0(struct slot, 2 * n), 2 * n - 1 };
	for (const struct slot *s = old; s < old + n; s++) {
		struct slot *place = s->shards ? find(k, s->id) : NULL;

		if (place)
			*place = *s;
	}
}

bool known_add(struct known *k, uint64_t id, size_t shard)
{
	uint64_t bit = UINT64_C(1) << shard;
	struct slot *s;

	while (!(s = find(k, id)) && k->mask + 1 < MOST_SLOTS)
		grow(k);
	if (!s)
		s = &k->slots[(id + (id >> 32) % PROBES) & k->mask];

	uint64_t had = s->id == id ? s->shards : 0;

	*s = (struct slot){ id, had | bit };
	return !(had & bit);
}

void known_remove(struct known *k, uint64_t id, size_t shard)
{
	struct slot *s = find(k, id);

	if (s)
		s->shards &= ~(UINT64_C(1) << shard);
}

void known_forget(struct known *k, size_t shard)
{
	for (struct slot *s = k->slots; s <= k->slots + k->mask; s++)
		s->shards &= ~(UINT64_C(1) << shard);
}
