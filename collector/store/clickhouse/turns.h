/*
 * ClickHouse has no transactions, so a roll-up is made in a turn. Its sums carry the turn's id, and
 * count only once the turn has its one row, which names what it covers: batches, or shorter turns.
 * What no turn names is pending. A turn that fails leaves rows that nobody reads.
 */
#pragma once

#include "collector/store/clickhouse/papers.h"
#include "collector/store/rollup.h"

struct turn {
	enum level level;
	int64_t minute;             /* its period's first */
	uint64_t id;                /* later ones are higher */
	int64_t kept_ns, oldest_ns; /* when it was made, and when the first of its batches came */
	bool covered;               /* by a turn of the next level */
};

/* A new array of the turns in these minutes, in their order. */
GArray *turns_read(struct ch_session *s, int64_t first_minute, int64_t last_minute);
uint64_t turns_last_id(const GArray *turns);
/* Differs from that of any try that failed. */
uint64_t turn_id_after(uint64_t last);
/* Appends its row. Both vectors are of uint64_t. */
void turn_put(const struct turn *t, const struct vector *sources, const struct vector *batches,
	      struct vector *to);

/* These give new conditions. */

/* For the sums of these turns. */
char *turns_sums(const GArray *turns, enum shape shape);
/* For slices or sums in these minutes; for slices in that stretch of time. */
char *turns_minutes(const struct vector *minutes);
char *turns_stretch(int64_t since_ns, int64_t until_ns);
/* For the slices that are pending, as of the turn with that id, among those in some minutes. */
char *turns_pending(const struct ch_books *books, uint64_t last_id, const char *minutes);
