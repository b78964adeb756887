#include "agent/names/memo.h"

#include <string.h>
#include <xxhash.h>

#define CHUNK_BYTES 1024
#define SLOT_BYTES 40 /* in a hash table, with the allocator's header */

static guint step_hash(const void *step)
{
	return (guint)XXH3_64bits(step, sizeof(struct step));
}

static gboolean step_equal(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct step)) == 0;
}

const struct known_place *memo_find(const struct memo *p, uint64_t address)
{
	return p->by_address ? g_hash_table_lookup(p->by_address, &address) : NULL;
}

static const struct step *add_step(struct memo *p, const struct step *step)
{
	struct step *known = g_hash_table_lookup(p->steps, step);

	if (!known) {
		g_hash_table_add(p->steps, known = g_memdup2(step, sizeof(*step)));
		p->bytes += sizeof(*step) + SLOT_BYTES;
	}
	return known;
}

const struct known_place *memo_add(struct memo *p, uint64_t address, const struct place *place)
{
	struct known_place *known = g_new(struct known_place, 1);

	if (!p->by_address)
		*p = (struct memo){ g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
							  NULL),
				    g_hash_table_new_full(step_hash, step_equal, g_free, NULL),
				    g_string_chunk_new(CHUNK_BYTES), (size_t)2 * CHUNK_BYTES };
	*known = (struct known_place){ address, address, NULL, add_step(p, &place->step) };
	p->bytes += sizeof(*known) + SLOT_BYTES;
	if (place->in_function) {
		known->start = place->function.start;
		known->name = g_string_chunk_insert_const(p->texts, place->function.name);
		/* As if it were new. */
		p->bytes += strlen(known->name);
	}
	g_hash_table_add(p->by_address, known);
	return known;
}

void memo_clear(struct memo *p)
{
	if (!p->by_address)
		return;
	g_hash_table_unref(p->by_address);
	g_hash_table_unref(p->steps);
	g_string_chunk_free(p->texts);
	*p = (struct memo){ 0 };
}
