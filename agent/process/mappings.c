#include "agent/process/mappings.h"

#include "base/array.h"

/* Of one process. Adding one can move all the others. */
#define MAX_MAPPINGS 8192
/* Forks multiply mappings, so once all processes have this many, each may have far fewer. */
#define CROWDED_MAPPINGS 65536
#define MAX_MAPPINGS_IF_CROWDED 256
/* Kept free in either case. */
#define ROOM_FOR_FILES 256

/* Like all mappings, for one thread at a time. */
static size_t all_mappings;
static uint64_t dropped;

static void backing_clear(void *backing)
{
	g_ref_string_release(((struct backing *)backing)->path);
}

static void mapping_clear(void *mapping)
{
	struct mapping *m = mapping;

	all_mappings--;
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
	all_mappings++;
	(void)g_rc_box_acquire(m.own);
	if (m.under)
		(void)g_rc_box_acquire(m.under);
	g_array_insert_val(mappings, index, m);
}

/* to_come is how many are about to be added. */
static size_t limit_with(size_t to_come)
{
	return all_mappings + to_come > CROWDED_MAPPINGS ? MAX_MAPPINGS_IF_CROWDED : MAX_MAPPINGS;
}

static bool claim_room(const GArray *mappings, const struct mapping *m, size_t limit)
{
	bool room = mappings->len < limit + (backing_is_file(m->own) ? ROOM_FOR_FILES : 0);

	dropped += !room;
	return room;
}

void mappings_copy(GArray *to, const GArray *from)
{
	size_t limit = limit_with(from->len);

	ARRAY_EACH(const struct mapping, m, from)
		if (claim_room(to, m, limit))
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
	if (claim_room(mappings, &upper, limit_with(1)))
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

/* Puts own in place of the mappings from first to before after, and remembers their files. */
static void replace(GArray *mappings, guint first, guint after, struct backing *own)
{
	g_autoptr(GArray) pieces = mappings_new();
	uint64_t at = own->start;

	for (guint i = first; i < after && could_be_copy(own->path); i++) {
		const struct mapping *old = ARRAY_AT(mappings, struct mapping, i);

		if (!file_in(old))
			continue;
		if (at < old->start)
			insert(pieces, pieces->len, (struct mapping){ at, old->start, own });
		insert(pieces, pieces->len,
		       (struct mapping){ old->start, old->end, own, file_in(old) });
		at = old->end;
	}
	if (at < own->end)
		insert(pieces, pieces->len, (struct mapping){ at, own->end, own });
	g_array_remove_range(mappings, first, after - first);
	ARRAY_EACH(const struct mapping, m, pieces)
		if (claim_room(mappings, m, limit_with(1)))
			insert(mappings, first++, *m);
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
	struct mapping whole = { c->start, c->end, g_rc_box_dup(sizeof(fresh), &fresh) };
	guint first = split_at(mappings, c->start), after = split_at(mappings, c->end);

	if (after > first)
		replace(mappings, first, after, whole.own);
	else if (claim_room(mappings, &whole, limit_with(1)))
		insert(mappings, first, whole);
	g_rc_box_release_full(whole.own, backing_clear);
}

void mappings_keep_known(GArray *fresh, const GArray *known)
{
	ARRAY_EACH(const struct mapping, m, fresh) {
		const struct mapping *old = mappings_at(known, m->start);
		const struct backing *was = old ? old->own : NULL;
		struct backing *is = m->own;

		if (was && was->inode == is->inode &&
		    was->start - was->offset == is->start - is->offset &&
		    (was->device == is->device || was->path == is->path))
			is->time_ns = was->time_ns;
	}
}

void mappings_drop_libraries(GArray *mappings)
{
	for (guint i = mappings->len; i-- > 0;) {
		const struct backing *file = file_in(ARRAY_AT(mappings, struct mapping, i));

		if (file && !file->is_program)
			g_array_remove_index(mappings, i);
	}
}

size_t mappings_bytes(void)
{
	return all_mappings * (sizeof(struct mapping) + sizeof(struct backing));
}

uint64_t mappings_take_dropped(void)
{
	uint64_t n = dropped;

	dropped = 0;
	return n;
}
