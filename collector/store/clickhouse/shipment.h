/* Batches that go into one shard together, with a few large inserts. */
#pragma once

#include "collector/store/clickhouse/engine.h"
#include "collector/store/clickhouse/parcel.h"
#include "collector/store/clickhouse/presence.h"

struct shipment {
	struct ch_member *member;
	struct ch_session session;
	struct ch_books books; /* as they are now */
	GPtrArray *parcels;
	struct vector functions, counter_sets, contacts, drops; /* rows */
	struct vector new_ids; /* uint64_t: what has been noted as known to the shard */
};

void shipment_begin(struct shipment *s, struct ch_member *m);
/* Gives its inserts their whole time again. */
void shipment_renew(struct shipment *s);
/* Adds what the session's replica has of these parcels' batches. */
void shipment_look_up(struct ch_session *session, const GPtrArray *parcels, struct presence *found);
/* Borrows the parcel. Gives what it has that the collector has not sent to this shard before. */
struct quota shipment_add(struct shipment *s, struct ch_parcel *p, int64_t kept_ns);
/* Whether a name with this id has yet to be sent. The caller then adds its row. */
bool shipment_needs(struct shipment *s, uint64_t id);
void shipment_add_contact(struct shipment *s, const struct contact *c, const char *labels,
			  int64_t kept_ns);
/* postmarked is of the upload that brought the report. */
void shipment_add_drop(struct shipment *s, const struct drop *d, const char *host, bool postmarked,
		       int64_t received_ns, int64_t kept_ns);
/* Inserts it all, durably, and clears it. */
int shipment_end(struct shipment *s, struct error *err);
