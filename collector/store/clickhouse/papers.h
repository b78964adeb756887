/* Small JSON documents on a shard, of which the last written counts. */
#pragma once

#include <jansson.h>

#include "collector/store/clickhouse/shard.h"

#define PAPER_STORE "store"
#define PAPER_MIGRATION "migration"

/* A new object; or NULL if there is none, or after a failure. */
json_t *ch_read_paper(struct ch_session *s, const char *kind, const char *name);
/* A new object with all of a kind, by name. */
json_t *ch_read_papers(struct ch_session *s, const char *kind);
/* Likewise, those that are later than `revisions` says, which is an object that it keeps up. */
json_t *ch_read_changes(struct ch_session *s, const char *kind, json_t *revisions);
void ch_write_paper(struct ch_session *s, const char *kind, const char *name, const json_t *body);

/* What the collector that tends a shard notes of it. Times but the last are by its clock. */
struct ch_books {
	int64_t clock_ns;  /* goes only while the store is tended */
	int64_t rolled_ns; /* all that came before this is in roll-ups */
	int64_t unrolled, expired;
	int64_t detail_since_ns;
};

struct ch_books ch_read_books(struct ch_session *s);
void ch_write_books(struct ch_session *s, const struct ch_books *b);
