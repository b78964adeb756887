/* The losses that the collector has yet to hear of, and their bytes on disk. No system calls. */
#pragma once

#include "batch/postmark.h"

#define LEDGER_MAX_RANGES 320
#define LEDGER_PAGE_BYTES 16384

enum drop_reason {
	DROP_SPOOL_FULL,
	DROP_MEMORY_FULL,
	DROP_DISK_FULL,
	DROP_DISK_ERROR,
	DROP_DAMAGED,
	DROP_REFUSED,
	DROP_UNDELIVERABLE,
	DROP_REASONS
};
extern const char *const drop_reason_names[DROP_REASONS];

struct batch_id {
	uint8_t run[16];
	uint64_t sequence;
};

struct ledger_range {
	uint8_t run[16];
	uint64_t first, last;
	enum drop_reason reason;
	bool held; /* not lost yet, but only in memory: lost if a later run reads this */
};

struct ledger {
	uint64_t samples; /* of lost batches, that no later batch reports yet */
	unsigned int len;
	struct ledger_range ranges[LEDGER_MAX_RANGES];
};

/*
 * When it is full, it joins two ranges of one run across the batches between them. If each is of
 * another run, it forgets the oldest and returns false.
 */
bool ledger_add(struct ledger *l, const struct batch_id *id, enum drop_reason reason, bool held);
/* Gives the postmark as many ranges as it takes, oldest first. */
void ledger_stamp(const struct ledger *l, struct postmark *p);
/* Forgets what the collector has taken. A range that has grown since then stays. */
void ledger_settle(struct ledger *l, const struct postmark *p);

/* A page is LEDGER_PAGE_BYTES long. Of two, the one with the higher generation is the later. */
void ledger_encode(const struct ledger *l, uint64_t generation, uint8_t *page);
/* Takes any bytes. Returns false, and writes nothing, unless they are a whole page. */
bool ledger_decode(const uint8_t *page, struct ledger *l, uint64_t *generation);
