/* A batch as other tools get it: with late names, and with counts for all of the turns. */
#pragma once

#include "batch/batch.h"
#include "collector/query/namer.h"

#define READING_MAX_NAME 1024
#define READING_UNSAMPLED UINT32_MAX

/* One counter of one group. */
struct reading_counter {
	uint32_t event; /* in the reading's events, or READING_UNSAMPLED */
	double scale;   /* makes up for the turns of the groups that lack it */
};

typedef struct reading {
	const struct batch *batch;
	GPtrArray *events;    /* the names of the counters that take event samples */
	GPtrArray *services;  /* their names, each once; "" for samples without one */
	uint32_t *service_of; /* by label set */
	struct reading_counter (*counters)[BATCH_MAX_COUNTERS]; /* by group */
	struct namer *namer;
	json_t **late_names; /* by function */
} Reading;

/* Borrows both; indexes may be NULL. */
struct reading *reading_new(const struct batch *b, const struct index_source *indexes);
/* What a report would call it now. */
const char *reading_name(struct reading *r, uint32_t function);
void reading_free(struct reading *r);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reading, reading_free)

/* A copy with control characters spelled out, of at most READING_MAX_NAME bytes. */
char *reading_safe(const char *text);
/* Whether that would only copy it. */
bool reading_is_plain(const char *text);
