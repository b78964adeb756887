#include "exporter/ledger.h"

#include <string.h>
#include <xxhash.h>

#define MAGIC "SACCLDG1"

/* A reason's place here is its number on disk: add only at the end. */
const char *const drop_reason_names[] = { "spool_full", "memory_full", "disk_full",    "disk_error",
					  "damaged",    "refused",     "undeliverable" };

/* docs/delivery.md describes these. Numbers are little-endian. */
struct page_range {
	uint8_t run[16];
	uint64_t first, last;
	uint32_t reason, held;
};

struct page {
	char magic[8];
	uint64_t generation, samples, len;
	struct page_range ranges[LEDGER_MAX_RANGES];
	uint8_t unused[3544];
	uint64_t hash;
};
_Static_assert(sizeof(struct page) == LEDGER_PAGE_BYTES, "part of the format");

static void remove_range(struct ledger *l, unsigned int i)
{
	memmove(&l->ranges[i], &l->ranges[i + 1], (--l->len - i) * sizeof(*l->ranges));
}

static bool of_one_run(const struct ledger_range *a, const struct ledger_range *b)
{
	return memcmp(a->run, b->run, sizeof(a->run)) == 0;
}

static void widen(struct ledger_range *r, const struct ledger_range *other)
{
	r->first = MIN(r->first, other->first);
	r->last = MAX(r->last, other->last);
}

/* Claiming too much is harmless: the collector counts as lost only what it does not have. */
static bool join_two(struct ledger *l)
{
	for (unsigned int i = 0; i < l->len; i++) {
		for (unsigned int k = i + 1; k < l->len; k++) {
			if (of_one_run(&l->ranges[i], &l->ranges[k])) {
				widen(&l->ranges[i], &l->ranges[k]);
				remove_range(l, k);
				return true;
			}
		}
	}
	return false;
}

bool ledger_add(struct ledger *l, const struct batch_id *id, enum drop_reason reason, bool held)
{
	struct ledger_range one = { { 0 }, id->sequence, id->sequence, reason, held };

	memcpy(one.run, id->run, sizeof(one.run));
	for (struct ledger_range *r = l->ranges; r < l->ranges + l->len; r++) {
		if (of_one_run(r, &one) && r->reason == reason && r->held == held &&
		    one.first + 1 >= r->first && one.first <= r->last + 1) {
			widen(r, &one);
			return true;
		}
	}

	bool whole = l->len < LEDGER_MAX_RANGES || join_two(l);
	if (!whole)
		remove_range(l, 0);
	l->ranges[l->len++] = one;
	return whole;
}

void ledger_stamp(const struct ledger *l, struct postmark *p)
{
	p->n_drops = MIN(l->len, POSTMARK_MAX_DROPS);
	for (unsigned int i = 0; i < p->n_drops; i++) {
		const struct ledger_range *r = &l->ranges[i];
		struct drop *d = &p->drops[i];

		*d = (struct drop){ .first = r->first, .last = r->last };
		memcpy(d->run_id, r->run, sizeof(d->run_id));
		g_strlcpy(d->reason, drop_reason_names[r->reason], sizeof(d->reason));
	}
}

void ledger_settle(struct ledger *l, const struct postmark *p)
{
	for (const struct drop *d = p->drops; d < p->drops + p->n_drops; d++) {
		for (unsigned int i = l->len; i-- > 0;) {
			const struct ledger_range *r = &l->ranges[i];

			if (memcmp(r->run, d->run_id, sizeof(r->run)) == 0 &&
			    r->first >= d->first && r->last <= d->last)
				remove_range(l, i);
		}
	}
}

static uint64_t hash_of(const struct page *p)
{
	return GUINT64_TO_LE(XXH64(p, offsetof(struct page, hash), 0));
}

void ledger_encode(const struct ledger *l, uint64_t generation, uint8_t *page)
{
	struct page p = { MAGIC, GUINT64_TO_LE(generation), GUINT64_TO_LE(l->samples),
			  GUINT64_TO_LE(l->len) };

	for (unsigned int i = 0; i < l->len; i++) {
		const struct ledger_range *r = &l->ranges[i];

		p.ranges[i] = (struct page_range){ .first = GUINT64_TO_LE(r->first),
						   .last = GUINT64_TO_LE(r->last),
						   .reason = GUINT32_TO_LE(r->reason),
						   .held = GUINT32_TO_LE(r->held) };
		memcpy(p.ranges[i].run, r->run, sizeof(r->run));
	}
	p.hash = hash_of(&p);
	memcpy(page, &p, sizeof(p));
}

bool ledger_decode(const uint8_t *page, struct ledger *l, uint64_t *generation)
{
	struct page p;

	memcpy(&p, page, sizeof(p));
	if (memcmp(p.magic, MAGIC, sizeof(p.magic)) != 0 || p.hash != hash_of(&p) ||
	    GUINT64_FROM_LE(p.len) > LEDGER_MAX_RANGES)
		return false;
	*generation = GUINT64_FROM_LE(p.generation);
	l->samples = GUINT64_FROM_LE(p.samples);
	l->len = (unsigned int)GUINT64_FROM_LE(p.len);
	for (unsigned int i = 0; i < l->len; i++) {
		const struct page_range *r = &p.ranges[i];
		uint32_t reason = GUINT32_FROM_LE(r->reason);

		/* A later release may have more reasons. */
		l->ranges[i] = (struct ledger_range){
			.first = GUINT64_FROM_LE(r->first),
			.last = GUINT64_FROM_LE(r->last),
			.reason = reason < DROP_REASONS ? reason : DROP_DAMAGED,
			.held = r->held != 0,
		};
		memcpy(l->ranges[i].run, r->run, sizeof(r->run));
	}
	return true;
}
