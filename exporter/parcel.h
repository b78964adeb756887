/* A batch on its way to the collector. */
#pragma once

#include "exporter/ledger.h"

/* What a batch's file is named by, so that it can be reported even if its content is lost. */
struct parcel_tag {
	uint64_t order; /* in the spool; no clock comes into it */
	struct batch_id id;
	uint64_t samples; /* see batch_samples_at_stake() */
	uint64_t hash;    /* of its bytes */
};

enum parcel_place {
	PARCEL_SAVING, /* in memory, and not to be sent until the disk has had its turn */
	PARCEL_MEMORY,
	PARCEL_DISK,
	PARCEL_GONE,
};

struct parcel {
	struct parcel_tag tag;
	uint64_t size;
	uint64_t reports; /* the samples of dropped batches that it tells of */
	GBytes *bytes;    /* may be NULL while it is on disk */
	enum parcel_place place;
	unsigned int failures, strikes;
	GList link; /* in the backlog */
};

/* Parcels are counted references, for one thread. */
struct parcel *parcel_new(const struct parcel_tag *tag, uint64_t size, enum parcel_place place);
struct parcel *parcel_ref(struct parcel *p);
void parcel_unref(void *parcel);

/* A new string. */
char *parcel_file_name(const struct parcel_tag *tag);
/* Returns false for any name that parcel_file_name() does not give. */
bool parcel_parse_name(const char *name, struct parcel_tag *out);
uint64_t parcel_hash(GBytes *bytes);
