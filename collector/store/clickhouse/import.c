#include "base/fields.h"
#include "collector/store/clickhouse/importing.h"

#define MOST_BATCHES 2000

struct cargo {
	struct dumped_batch from;
	struct ch_parcel parcel;
	struct ch_member *member;
};

int64_t import_kept_ns(const struct import *i, const struct ch_member *m, int64_t age_ns)
{
	const json_t *bases = json_object_get(i->paper, "bases");
	size_t shard = m->shard.number < json_array_size(bases) ? m->shard.number : 0;

	return MAX(json_integer_value(json_array_get(bases, shard)) - 1 - MAX(age_ns, 0), 0);
}

void import_note(struct import *i, const char *key, int64_t value)
{
	json_object_set_new(i->paper, key, json_integer(value));
}

void import_count(struct import *i, const char *key, int64_t more)
{
	import_note(i, key, integer_at(i->paper, key) + more);
}

int import_save(struct import *i, struct error *err)
{
	struct ch_session s = ch_begin(&i->store->members->shard, PAPER_SECONDS, NULL);
	int rc = dump_result(i->dump, err);

	if (rc < 0)
		return rc;
	ch_write_paper(&s, PAPER_MIGRATION, i->name, i->paper);
	return ch_end(&s, err);
}

static int start_afresh(struct import *i, struct error *err)
{
	const struct store_status *status = &i->source.status;
	json_t *bases = json_array();

	for (size_t k = 0; k < i->store->n_members; k++)
		json_array_append_new(bases,
				      json_integer(ch_books_of(&i->store->members[k]).rolled_ns));
	i->is_new = true;
	i->paper = json_pack("{so sI sb sI}", "bases", bases, "detail_since_ns",
			     (json_int_t)status->detail_since_ns, "upgraded", status->upgraded,
			     "before", (json_int_t)INT64_MAX);

	int rc = import_check_receipts(i, err);

	return rc < 0 ? rc : import_save(i, err);
}

int import_begin(struct store *sqlite, struct store *clickhouse, struct import **out,
		 struct error *err)
{
	g_autoptr(Import) i = g_new0(struct import, 1);

	i->dump = dump_begin(sqlite, &i->source);
	i->store = (struct ch_store *)clickhouse;
	i->name = g_strdup_printf("%016" PRIx64, i->source.fingerprint);
	i->periods = dump_periods(i->dump);
	i->renamed = g_hash_table_new(NULL, NULL);

	struct ch_session s = ch_begin(&i->store->members->shard, PAPER_SECONDS, NULL);

	i->paper = ch_read_paper(&s, PAPER_MIGRATION, i->name);

	int rc = s.rc < 0 ? ch_end(&s, err) : dump_result(i->dump, err);

	if (rc == 0 && !flag_at(i->paper, "done"))
		rc = i->paper ? import_confirm_period(i, err) : start_afresh(i, err);
	if (rc == 0)
		*out = g_steal_pointer(&i);
	return rc;
}

static void cargo_free(void *cargo)
{
	struct cargo *c = cargo;

	ch_parcel_clear(&c->parcel);
	dumped_batch_clear(&c->from);
	g_free(c);
}

/* Returns whether the source has more. */
static bool load(struct import *i, GPtrArray *all)
{
	struct error unused;

	for (size_t bytes = 0; bytes < IMPORT_STEP_BYTES && all->len < MOST_BATCHES;) {
		struct cargo *c = g_new0(struct cargo, 1);

		g_ptr_array_add(all, c);
		if (!dump_batch(i->dump, integer_at(i->paper, "before"), &c->from))
			return false;

		const struct batch *b = c->from.batch;

		import_note(i, "before", c->from.id);
		import_count(i, "batches", 1);
		if (c->from.is_damaged ||
		    ch_parcel_make(&c->parcel, i->store->seed, b, &c->from.seen, c->from.receipt,
				   &unused) < 0)
			import_count(i, "left_out", 1);
		else
			c->member = ch_member_for(i->store, batch_host(b), b->start_unix_ns);
		bytes += c->parcel.slices.rows.len;
	}
	return true;
}

struct loading {
	const struct import *import;
	const GPtrArray *all;
};

/* One that is in no roll-up yet comes as new, for the judge to roll up. */
static int ship(struct ch_member *m, void *loading, struct error *err)
{
	const struct loading *l = loading;
	g_autoptr(GPtrArray) parcels = g_ptr_array_new();
	g_autoptr(Presence) found = presence_new();
	struct shipment s;

	for (guint k = 0; k < l->all->len; k++)
		if (((struct cargo *)l->all->pdata[k])->member == m)
			g_ptr_array_add(parcels, &((struct cargo *)l->all->pdata[k])->parcel);
	shipment_begin(&s, m);
	shipment_look_up(&s.session, parcels, found);
	for (guint k = 0; s.session.rc == 0 && k < l->all->len; k++) {
		struct cargo *c = l->all->pdata[k];
		int64_t sequence = c->member == m ? (int64_t)c->from.batch->sequence : 0;

		if (c->member == m && !presence_has(found, c->parcel.run, sequence, BATCH_STORED) &&
		    !presence_has(found, c->parcel.run, sequence, BATCH_EXPIRED))
			shipment_add(&s, &c->parcel,
				     c->from.is_pending
					     ? s.books.clock_ns
					     : import_kept_ns(l->import, m, c->from.age_ns));
	}
	return shipment_end(&s, err);
}

static int import_batches(struct import *i, struct error *err)
{
	g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(cargo_free);
	bool has_more = load(i, all);
	int rc = dump_result(i->dump, err);

	if (rc == 0)
		rc = ch_each_member(i->store, ship, &(struct loading){ i, all }, err);
	json_object_set_new(i->paper, "done", json_boolean(!has_more));
	return rc < 0 ? rc : import_save(i, err);
}

int import_step(struct import *i, struct error *err)
{
	if (!integer_at(i->paper, "receipts"))
		return import_receipts(i, err);
	return integer_at(i->paper, "periods") < i->periods->len ? import_period(i, err)
								 : import_batches(i, err);
}

struct import_progress import_progress(const struct import *i)
{
	return (struct import_progress){ i->is_new,
					 flag_at(i->paper, "done"),
					 integer_at(i->paper, "periods"),
					 i->periods->len,
					 integer_at(i->paper, "batches"),
					 i->source.batches,
					 integer_at(i->paper, "left_out"),
					 integer_at(i->paper, "had") };
}

void import_free(struct import *i)
{
	g_hash_table_unref(i->renamed);
	g_array_unref(i->periods);
	json_decref(i->paper);
	g_free(i->name);
	dump_free(i->dump);
	g_free(i);
}
