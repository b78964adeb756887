#include "exporter/backlog.h"

#define BLOCK_BYTES 4096
#define TRIES_AS_FRESH 3
#define STRIKES_OF_A_SUSPECT 2

static uint64_t in_blocks(uint64_t bytes)
{
	return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static void enter(struct backlog *b, struct parcel *p)
{
	b->counts[p->place]++;
	b->memory_bytes += p->place == PARCEL_DISK ? 0 : p->size;
}

static void leave(struct backlog *b, const struct parcel *p)
{
	b->counts[p->place]--;
	b->memory_bytes -= p->place == PARCEL_DISK ? 0 : p->size;
}

static void consider_fresh(struct backlog *b, struct parcel *p)
{
	if (p->place != PARCEL_SAVING && (!b->fresh || p->tag.order >= b->fresh->tag.order))
		b->fresh = p;
}

void backlog_push(struct backlog *b, struct parcel *p)
{
	g_queue_push_tail_link(&b->parcels, &p->link);
	b->bytes += in_blocks(p->size);
	enter(b, p);
	consider_fresh(b, p);
}

void backlog_move(struct backlog *b, struct parcel *p, enum parcel_place place)
{
	bool is_new = p->place == PARCEL_SAVING;

	leave(b, p);
	p->place = place;
	enter(b, p);
	if (is_new)
		consider_fresh(b, p);
}

void backlog_remove(struct backlog *b, struct parcel *p)
{
	g_queue_unlink(&b->parcels, &p->link);
	b->bytes -= in_blocks(p->size);
	leave(b, p);
	p->place = PARCEL_GONE;
	if (b->fresh == p)
		b->fresh = NULL;
	if (b->in_flight == p)
		b->in_flight = NULL;
	if (b->failed == p)
		b->failed = NULL;
	parcel_unref(p);
}

void backlog_clear(struct backlog *b)
{
	while (b->parcels.head)
		backlog_remove(b, b->parcels.head->data);
}

struct parcel *backlog_excess(const struct backlog *b, bool *of_memory)
{
	bool full = b->bytes > b->max_bytes || b->parcels.length > BACKLOG_MAX_BATCHES;

	*of_memory = !full;
	if (!full && b->memory_bytes <= b->max_memory_bytes)
		return NULL;
	for (const GList *link = b->parcels.head; link != b->parcels.tail; link = link->next) {
		struct parcel *p = link->data;

		if (p != b->in_flight && (full || p->place != PARCEL_DISK))
			return p;
	}
	return NULL;
}

/* The oldest of those that have failed least, so that one which always fails goes last. */
static struct parcel *least_failed(const struct backlog *b, const struct parcel *except)
{
	struct parcel *best = NULL;

	for (const GList *link = b->parcels.head; link; link = link->next) {
		struct parcel *p = link->data;

		/* A suspect is tried only while others pass, when its failure says something. */
		if (p == except || p->place == PARCEL_SAVING ||
		    (p->strikes >= STRIKES_OF_A_SUSPECT && b->streak))
			continue;
		if (!best || p->failures < best->failures)
			best = p;
		if (best->failures == 0)
			break;
	}
	return best;
}

struct parcel *backlog_next(const struct backlog *b)
{
	if (b->failed && b->on_trial)
		return b->failed;
	/* Once it has had some tries it takes turns with the rest, as it may be the trouble. */
	if (b->fresh &&
	    (b->fresh->failures < TRIES_AS_FRESH || (b->streak && b->failed != b->fresh)))
		return b->fresh;

	struct parcel *other = least_failed(b, b->fresh);
	return other ? other : b->fresh;
}

void backlog_note_answer(struct backlog *b)
{
	b->failed = NULL;
	b->streak = 0;
	b->reached = true;
	b->on_trial = false;
}

/* A strike is two failures right after a success: a bad link seldom picks on one batch so. */
bool backlog_note_failure(struct backlog *b, struct parcel *p, bool busy)
{
	p->failures++;
	p->strikes += !busy && b->on_trial && b->failed == p;
	b->on_trial = !busy && b->reached && b->streak == 0;
	b->streak++;
	b->failed = p;
	return p->strikes >= BACKLOG_MAX_STRIKES;
}
