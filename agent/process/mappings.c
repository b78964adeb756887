#include "agent/process/mappings.h"

#include "base/array.h"

/* The kernel's default limit. */
#define MAX_MAPPINGS 65530

static void backing_clear(void *backing)
{
	g_ref_string_release(((struct backing *)backing)->path);
}

static void mapping_clear(void *mapping)
{
	struct mapping *m = mapping;

	g_rc_box_release_full(m->own, backing_clear);
	if (m->under)
		g_rc_box_release_full(m->under, backing_clear);
}

GArray *mappings_new(void)
{
	GArray *mappings = ARRAY_OF(struct mapping);

	g_array_set_clear_func(mappings, mapping_clear);
	return mappings;
}

static void insert(GArray *mappings, guint index, struct mapping m)
{
	(void)g_rc_box_acquire(m.own);
	if (m.under)
		(void)g_rc_box_acquire(m.under);
	g_array_insert_val(mappings, index, m);
}

void mappings_copy(GArray *to, const GArray *from)
{
	ARRAY_EACH(const struct mapping, m, from)
		insert(to, to->len, *m);
}

/* The index of the first mapping that ends after address. */
static guint first_after(const GArray *mappings, uint64_t address)
{
	guint low = 0, high = mappings->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (ARRAY_AT(mappings, struct mapping, middle)->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct mapping *mappings_at(const GArray *mappings, uint64_t address)
{
	guint i = first_after(mappings, address);
	struct mapping *m = i < mappings->len ? ARRAY_AT(mappings, struct mapping, i) : NULL;

	return m && m->start <= address ? m : NULL;
}

/* Makes address a boundary, and returns the index of the first mapping from there on. */
static guint split_at(GArray *mappings, uint64_t address)
{
	guint i = first_after(mappings, address);
	struct mapping *m = i < mappings->len ? ARRAY_AT(mappings, struct mapping, i) : NULL;

	if (!m || m->start >= address)
		return i;

	struct mapping upper = *m;
	upper.start = m->end = address;
	insert(mappings, i + 1, upper);
	return i + 1;
}

bool could_be_copy(const char *path)
{
	return !*path || g_str_has_prefix(path, "[anon") || g_str_has_suffix(path, " (deleted)");
}

static struct backing *file_in(const struct mapping *m)
{
	if (m->under)
		return m->copy == COPY_FALSE ? NULL : m->under;
	return backing_is_file(m->own) ? m->own : NULL;
}

void mappings_add(GArray *mappings, const struct change *c)
{
	struct backing fresh = { c->start,
				 c->end,
				 c->offset,
				 c->device,
				 c->inode,
				 c->time_ns,
				 g_ref_string_new_intern(c->name),
				 .is_program = mappings->len == 0 && *c->name == '/' };
	struct backing *own = g_rc_box_dup(sizeof(fresh), &fresh);
	guint first = split_at(mappings, c->start), after = split_at(mappings, c->end);
	g_autoptr(GArray) pieces = mappings_new();
	uint64_t at = c->start;

	for (guint i = first; i < after && could_be_copy(c->name); i++) {
		const struct mapping *old = ARRAY_AT(mappings, struct mapping, i);

		if (!file_in(old))
			continue;
		if (at < old->start)
			insert(pieces, pieces->len, (struct mapping){ at, old->start, own });
		insert(pieces, pieces->len,
		       (struct mapping){ old->start, old->end, own, file_in(old) });
		at = old->end;
	}
	if (at < c->end)
		insert(pieces, pieces->len, (struct mapping){ at, c->end, own });
	if (after > first)
		g_array_remove_range(mappings, first, after - first);
	for (guint i = 0; i < pieces->len && mappings->len < MAX_MAPPINGS; i++)
		insert(mappings, first + i, *ARRAY_AT(pieces, struct mapping, i));
	g_rc_box_release_full(own, backing_clear);
}
