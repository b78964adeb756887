#include "collector/store/clickhouse/shipment.h"

#include "base/lock.h"

#define LOOK_AHEAD 16

void shipment_begin(struct shipment *s, struct ch_member *m)
{
	*s = (struct shipment){ m, ch_begin(&m->shard, INSERT_SECONDS, NULL) };
	s->parcels = g_ptr_array_new();
	s->books = ch_read_books(&s->session);

	LOCKED(&m->store->lock);

	/* Names go with their partition, so each needs all that is in use. */
	if (s->session.rc == 0 && m->names_span != s->books.clock_ns / NAMES_SPAN_NS) {
		m->names_span = s->books.clock_ns / NAMES_SPAN_NS;
		known_forget(m->store->known, m->shard.number);
	}
	s->books.detail_since_ns =
		MAX(s->books.detail_since_ns, m->store->inherited.detail_since_ns);
}

void shipment_renew(struct shipment *s)
{
	s->session.deadline_ns = monotonic_ns() + INSERT_SECONDS * SECOND;
}

static void add_once(struct vector *numbers, uint64_t number)
{
	VECTOR_EACH(const uint64_t, had, numbers) {
		if (*had == number)
			return;
	}
	VECTOR_ADD(numbers, uint64_t, number);
}

void shipment_look_up(struct ch_session *session, const GPtrArray *parcels, struct presence *found)
{
	AUTO_VECTOR struct vector runs = { 0 }, keys = { 0 }, hours = { 0 }, words = { 0 };

	for (guint i = 0; i < parcels->len; i++) {
		const struct ch_parcel *p = parcels->pdata[i];

		VECTOR_ADD(&runs, uint64_t, p->run);
		VECTOR_ADD(&keys, uint64_t, p->key);
		VECTOR_ADD(&words, uint64_t, p->batch->sequence / 64);
		add_once(&hours,
			 (uint64_t)(p->batch->start_unix_ns + p->batch->duration_ns) / HOUR);
	}

	g_autofree char *of_hours = sql_numbers(&hours), *of_keys = sql_numbers(&keys);
	g_autofree char *of_words = sql_numbers(&words);
	g_autofree char *stored = g_strdup_printf("hour IN %s AND batch IN %s", of_hours, of_keys);
	g_autofree char *absent = g_strdup_printf("word IN %s", of_words);

	presence_read(found, session, &runs, stored, absent);
}

/* Under the store's lock. */
static bool is_new(struct shipment *s, uint64_t id)
{
	if (!known_add(s->member->store->known, id, s->member->shard.number))
		return false;
	VECTOR_ADD(&s->new_ids, uint64_t, id);
	return true;
}

bool shipment_needs(struct shipment *s, uint64_t id)
{
	LOCKED(&s->member->store->lock);

	return is_new(s, id);
}

struct quota shipment_add(struct shipment *s, struct ch_parcel *p, int64_t kept_ns)
{
	struct ch_store *store = s->member->store;
	const struct batch *b = p->batch;
	struct quota added = { 0 };
	json_t *set;
	size_t i;

	ch_parcel_set_kept(p, kept_ns);
	g_ptr_array_add(s->parcels, p);

	LOCKED(&store->lock);

	for (i = 0; i < b->functions->len; i++) {
		const struct batch_function *f = ARRAY_AT(b->functions, struct batch_function, i);

		if (i + LOOK_AHEAD < b->functions->len)
			known_expect(store->known, p->function_ids[i + LOOK_AHEAD]);
		if (!is_new(s, p->function_ids[i]))
			continue;
		ch_put_function(&s->functions, s->books.clock_ns, p->function_ids[i],
				ARRAY_AT(b->modules, struct batch_module, f->module), f);
		added.names++;
	}
	json_array_foreach(p->counter_sets, i, set) {
		if (!is_new(s, p->counter_set_ids[i]))
			continue;
		ch_put_counter_set(&s->counter_sets, s->books.clock_ns, store->seed, set);
		added.names++;
	}
	VECTOR_EACH(const uint64_t, hash, &p->slices.label_sets)
		added.label_sets += is_new(s, *hash);
	return added;
}

void shipment_add_contact(struct shipment *s, const struct contact *c, const char *labels,
			  int64_t kept_ns)
{
	wire_put(&s->contacts, "issiiiii", kept_ns, c->host, labels, c->heard_ns, c->interval_ns,
		 (int64_t)c->postmarked, c->skew_ns, c->waiting);
}

void shipment_add_drop(struct shipment *s, const struct drop *d, const char *host, bool postmarked,
		       int64_t received_ns, int64_t kept_ns)
{
	wire_put(&s->drops, "iiiissii", kept_ns, ch_run_id(d->run_id), d->first, d->last, host,
		 d->reason, (int64_t)postmarked, received_ns);
}

static void insert_parcels(struct shipment *s, enum ch_table table)
{
	g_autofree const struct vector **pieces = g_new(const struct vector *, s->parcels->len + 1);
	g_autofree char *columns = ch_table_columns(table);

	for (guint i = 0; i < s->parcels->len; i++) {
		const struct ch_parcel *p = s->parcels->pdata[i];

		pieces[i] = table == TABLE_SLICES ? &p->slices.rows : &p->row;
	}
	ch_insert(&s->session, columns, pieces, s->parcels->len, true);
}

static void forget_new_ids(struct shipment *s)
{
	LOCKED(&s->member->store->lock);

	VECTOR_EACH(const uint64_t, id, &s->new_ids)
		known_remove(s->member->store->known, *id, s->member->shard.number);
}

/* What refers to a thing comes after it. A batch's own row is last, and says that all is there. */
int shipment_end(struct shipment *s, struct error *err)
{
	ch_fill(&s->session, TABLE_FUNCTIONS, &s->functions);
	ch_fill(&s->session, TABLE_COUNTER_SETS, &s->counter_sets);
	insert_parcels(s, TABLE_SLICES);
	ch_fill(&s->session, TABLE_DROPS, &s->drops);
	ch_fill(&s->session, TABLE_CONTACTS, &s->contacts);
	insert_parcels(s, TABLE_BATCHES);
	if (s->session.rc < 0)
		forget_new_ids(s);
	g_ptr_array_unref(s->parcels);
	vector_clear(&s->functions);
	vector_clear(&s->counter_sets);
	vector_clear(&s->contacts);
	vector_clear(&s->drops);
	vector_clear(&s->new_ids);
	return ch_end(&s->session, err);
}
