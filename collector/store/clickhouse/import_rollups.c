/* Each period of the source's roll-ups becomes a turn of the first shard. */
#include "base/fields.h"
#include "collector/store/clickhouse/importing.h"
#include "collector/store/clickhouse/labels.h"
#include "collector/store/clickhouse/sums.h"
#include "collector/store/clickhouse/turns.h"

#define MOST_RENAMED 4000000

struct copying {
	struct import *import;
	struct turn turn;
	struct shipment shipment;
	GHashTable *counter_sets; /* as the import's `renamed` */
	struct vector rows;
};

static struct turn turn_of(const struct import *i, guint period, uint64_t id)
{
	const struct dump_period *p = ARRAY_AT(i->periods, struct dump_period, period);

	return (struct turn){ MAX(p->level, LEVEL_MINUTE),
			      p->period_ns / MINUTE,
			      id,
			      import_kept_ns(i, i->store->members, p->newest_age_ns),
			      import_kept_ns(i, i->store->members, p->oldest_age_ns),
			      !p->is_pending };
}

static uint64_t rename_function(struct copying *c, int64_t old)
{
	struct import *i = c->import;
	uint64_t id = GPOINTER_TO_SIZE(g_hash_table_lookup(i->renamed, GSIZE_TO_POINTER(old)));
	struct batch_function f;
	struct batch_module m;

	if (id || !old)
		return id;
	dump_function(i->dump, old, &m, &f);
	id = ch_function_id(i->store->seed, &m, &f);
	if (shipment_needs(&c->shipment, id))
		ch_put_function(&c->shipment.functions, c->shipment.books.clock_ns, id, &m, &f);
	if (g_hash_table_size(i->renamed) >= MOST_RENAMED)
		g_hash_table_remove_all(i->renamed);
	g_hash_table_insert(i->renamed, GSIZE_TO_POINTER(old), GSIZE_TO_POINTER(id));
	return id;
}

static uint64_t rename_counter_set(struct copying *c, int64_t old)
{
	uint64_t id = GPOINTER_TO_SIZE(g_hash_table_lookup(c->counter_sets, GSIZE_TO_POINTER(old)));
	uint64_t seed = c->import->store->seed;

	if (id)
		return id;

	const json_t *set = dump_counter_set(c->import->dump, old);

	id = ch_put_counter_set(NULL, 0, seed, set);
	if (shipment_needs(&c->shipment, id))
		ch_put_counter_set(&c->shipment.counter_sets, c->shipment.books.clock_ns, seed,
				   set);
	g_hash_table_insert(c->counter_sets, GSIZE_TO_POINTER(old), GSIZE_TO_POINTER(id));
	return id;
}

static void flush(struct copying *c)
{
	shipment_renew(&c->shipment);
	ch_fill(&c->shipment.session, TABLE_SUMS, &c->rows);
	vector_clear(&c->rows);
}

static void copy_rollup(void *copying, enum shape shape, const GArray *labels,
			const struct cells *cells)
{
	struct copying *c = copying;
	const struct turn *t = &c->turn;
	g_autoptr(GString) of_service = g_string_new(NULL), of_host = g_string_new(NULL);
	g_autoptr(GString) unused = g_string_new(NULL);
	const char *service =
		labels_pack(labels, labels, (GString *[]){ of_service, of_host, unused });

	for (guint k = 0; k < cells->all->len; k++) {
		const struct cell_sums *sums = cells->all->pdata[k];

		wire_put(&c->rows, "iiiiiisssii", t->kept_ns, (int64_t)t->level, (int64_t)shape,
			 t->minute / 60, t->minute, t->id, service, of_service->str,
			 shape == SHAPE_HOSTS ? of_host->str : "",
			 rename_function(c, sums->key.function),
			 rename_counter_set(c, sums->key.counter_set));
		sums_write(sums, &c->rows);
	}
	if (c->rows.len >= IMPORT_STEP_BYTES)
		flush(c);
}

int import_confirm_period(struct import *i, struct error *err)
{
	struct ch_session s = ch_begin(&i->store->members->shard, INSERT_SECONDS, NULL);
	guint done = (guint)MIN(integer_at(i->paper, "periods"), i->periods->len);
	AUTO_VECTOR struct vector row = { 0 };

	/* Once batches are on their way it is known to be there, and may since have expired. */
	if (done && !integer_at(i->paper, "batches")) {
		struct turn t = turn_of(i, done - 1, (uint64_t)integer_at(i->paper, "turn"));

		turn_put(&t, &(struct vector){ 0 }, &(struct vector){ 0 }, &row);
	}
	ch_fill(&s, TABLE_TURNS, &row);
	return ch_end(&s, err);
}

int import_period(struct import *i, struct error *err)
{
	guint period = (guint)integer_at(i->paper, "periods");
	g_autoptr(GHashTable) counter_sets = g_hash_table_new(NULL, NULL);
	struct copying c = {
		i, turn_of(i, period, turn_id_after((uint64_t)integer_at(i->paper, "turn"))),
		.counter_sets = counter_sets
	};

	shipment_begin(&c.shipment, i->store->members);
	import_count(i, "left_out",
		     dump_rollups(i->dump, ARRAY_AT(i->periods, struct dump_period, period),
				  copy_rollup, &c));
	flush(&c);
	import_count(i, "periods", 1);
	import_note(i, "turn", (int64_t)c.turn.id);

	int rc = shipment_end(&c.shipment, err);

	if (rc == 0)
		rc = import_save(i, err);
	return rc < 0 ? rc : import_confirm_period(i, err);
}
