/* The batches that wait: which goes next, and which must make room. No system calls. */
#pragma once

#include "exporter/parcel.h"

/* Nearly four days of the usual interval. */
#define BACKLOG_MAX_BATCHES 32768
#define BACKLOG_MAX_STRIKES 8

struct backlog {
	uint64_t max_bytes, max_memory_bytes;
	GQueue parcels;                   /* oldest first */
	uint64_t bytes;                   /* of them all, in whole blocks as on a disk */
	uint64_t memory_bytes;            /* of those that are not on disk */
	unsigned int counts[PARCEL_GONE]; /* by place */

	/* Each of these is in the queue, or NULL. */
	struct parcel *fresh;     /* the newest that may be sent, until it is delivered */
	struct parcel *in_flight; /* the sender sets it; it never makes room */
	struct parcel *failed;    /* in the last upload */
	unsigned int streak;      /* uploads that have failed since one did not */
	bool reached;             /* whether any did not */
	bool on_trial;            /* `failed` came right after a success, and has one more try */
};

/* Takes the caller's reference. */
void backlog_push(struct backlog *b, struct parcel *p);
void backlog_move(struct backlog *b, struct parcel *p, enum parcel_place place);
/* Releases that reference. */
void backlog_remove(struct backlog *b, struct parcel *p);
void backlog_clear(struct backlog *b);

/* The oldest parcel that is over a limit, or NULL. The newest is never. */
struct parcel *backlog_excess(const struct backlog *b, bool *of_memory);
/* The parcel to send, or NULL. */
struct parcel *backlog_next(const struct backlog *b);
/* The collector has given its verdict on a batch. */
void backlog_note_answer(struct backlog *b);
/* busy: the collector asked for patience. Returns true if it is time to give p up. */
bool backlog_note_failure(struct backlog *b, struct parcel *p, bool busy);
