/*
 * An import starts by promising every batch of the source, so that one which an agent sends again
 * is a duplicate from then on. Hosts, drops and what retention has removed come with that.
 */
#include "collector/store/clickhouse/importing.h"

struct receipts {
	struct import *import;
	struct shipment *shipments; /* for each shard */
	struct presence **absent;   /* likewise */
	struct presence *all;
};

static void take_key(void *receipts, const uint8_t *run_id, int64_t sequence, const char *host,
		     int64_t start_ns)
{
	struct receipts *r = receipts;
	struct ch_store *store = r->import->store;
	uint64_t run = ch_run_id(run_id);

	presence_add(r->all, run, sequence, host ? BATCH_STORED : BATCH_EXPIRED);
	if (host)
		presence_add(r->absent[ch_member_for(store, host, start_ns)->shard.number], run,
			     sequence, BATCH_PROMISED);
	for (size_t k = 0; !host && k < store->n_members; k++)
		presence_add(r->absent[k], run, sequence, BATCH_EXPIRED);
}

/* The source knows how many of a range have expired, and only that number shows in answers. */
static void take_drop(void *receipts, const struct drop *d, const struct contact *from,
		      int64_t expired)
{
	struct receipts *r = receipts;
	uint64_t run = ch_run_id(d->run_id);

	expired -= presence_count_expired(r->all, run, (int64_t)d->first, (int64_t)d->last);
	for (int64_t k = (int64_t)d->first; expired > 0 && k <= (int64_t)d->last; k++) {
		if (presence_count(r->all, run, k, k))
			continue;
		presence_add(r->absent[0], run, k, BATCH_EXPIRED);
		expired--;
	}
	shipment_add_drop(r->shipments, d, from->host, from->postmarked, from->heard_ns,
			  import_kept_ns(r->import, r->shipments->member, 0));
}

static void take_contact(void *receipts, const struct contact *c, const char *labels)
{
	struct receipts *r = receipts;
	struct ch_member *m = ch_member_for(r->import->store, c->host, c->heard_ns);

	shipment_add_contact(&r->shipments[m->shard.number], c, labels,
			     import_kept_ns(r->import, m, 0));
}

int import_receipts(struct import *i, struct error *err)
{
	size_t n = i->store->n_members;
	g_autofree struct shipment *shipments = g_new(struct shipment, n);
	g_autofree struct presence **absent = g_new(struct presence *, n);
	g_autoptr(Presence) all = presence_new();
	struct receipts r = { i, shipments, absent, all };
	int rc = 0;

	for (size_t k = 0; k < n; k++) {
		shipment_begin(&shipments[k], &i->store->members[k]);
		absent[k] = presence_new();
	}
	dump_receipts(i->dump, &(struct dump_receipts){ take_key, take_drop, take_contact, &r });
	for (size_t k = 0; k < n; k++) {
		AUTO_VECTOR struct vector rows = { 0 };

		shipment_renew(&shipments[k]);
		presence_put(absent[k], shipments[k].books.clock_ns, &rows);
		ch_fill(&shipments[k].session, TABLE_ABSENT, &rows);
		rc = MIN(shipment_end(&shipments[k], err), rc);
		presence_free(absent[k]);
	}
	import_note(i, "receipts", 1);
	return rc < 0 ? rc : import_save(i, err);
}

struct overlap {
	GHashTable *runs;
	struct vector list;
	struct presence *target;
	int64_t promised, had;
};

static void note_run(void *overlap, const uint8_t *run_id, int64_t sequence, const char *host,
		     int64_t start_ns)
{
	struct overlap *o = overlap;
	uint64_t run = ch_run_id(run_id);

	if (g_hash_table_add(o->runs, GSIZE_TO_POINTER(run)))
		VECTOR_ADD(&o->list, uint64_t, run);
}

static void read_target(struct ch_session *s, void *overlap)
{
	struct overlap *o = overlap;

	presence_read(o->target, s, &o->list, "1", "1");
}

static void compare_key(void *overlap, const uint8_t *run_id, int64_t sequence, const char *host,
			int64_t start_ns)
{
	struct overlap *o = overlap;
	uint64_t run = ch_run_id(run_id);

	o->promised += presence_has(o->target, run, sequence, BATCH_PROMISED);
	o->had += host && presence_has(o->target, run, sequence, BATCH_STORED);
}

int import_check_receipts(struct import *i, struct error *err)
{
	g_autoptr(GHashTable) runs = g_hash_table_new(NULL, NULL);
	g_autoptr(Presence) target = presence_new();
	struct overlap o = { runs, .target = target };

	dump_receipts(i->dump, &(struct dump_receipts){ note_run, .ctx = &o });

	int rc = ch_query(i->store, read_target, &o, err);

	vector_clear(&o.list);
	dump_receipts(i->dump, &(struct dump_receipts){ compare_key, .ctx = &o });
	import_note(i, "had", o.had);
	if (rc == 0 && o.promised)
		return error_set(
			err, -EEXIST,
			"this store has been used since its migration began, or a copy of it "
			"was migrated, and its roll-ups would count twice; migrate it into "
			"an empty database");
	return rc;
}
