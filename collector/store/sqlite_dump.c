#include "collector/store/sqlite_dump.h"

#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/fields.h"
#include "collector/store/sqlite.h"

#define RUN_BYTES 16
#define INT(column) sqlite3_column_int64(q, column)
#define REAL(column) sqlite3_column_double(q, column)
#define TEXT(column) batch_text(b, sql_text(q, column))

struct dump {
	struct reader reader;
	int64_t clock_ns;
	json_t *counter_sets;
};

struct dump *dump_begin(struct store *store, struct dump_summary *summary)
{
	struct dump *d = g_new(struct dump, 1);
	struct books books = sqlite_books((struct sqlite_store *)store);

	*d = (struct dump){ .clock_ns = books.clock_ns, json_object() };
	reader_begin(&d->reader, store, NULL);
	d->reader.deadline_ns = INT64_MAX;

	sqlite3_stmt *q =
		sql_query(d->reader.sql,
			  "SELECT (SELECT count(*) FROM batches), printf('%s %d %d %d %d',"
			  "  (SELECT hex(run) || sequence FROM batches ORDER BY id DESC LIMIT 1),"
			  "  (SELECT max(heard_ns) FROM hosts), (SELECT max(id) FROM rollups),"
			  "  (SELECT count(*) FROM rollups), (SELECT expired FROM books))",
			  "");

	sql_row(d->reader.sql, q);
	*summary = (struct dump_summary){ XXH3_64bits(sql_text(q, 1), strlen(sql_text(q, 1))),
					  INT(0), books.status };
	return d;
}

int dump_result(const struct dump *d, struct error *err)
{
	const struct sql *sql = d->reader.sql;

	return sql->rc < 0 ? error_set(err, sql->rc, "cannot read the store: %s", sql->why.text)
			   : 0;
}

void dump_free(struct dump *d)
{
	struct error unused;

	reader_end(&d->reader, &unused);
	json_decref(d->counter_sets);
	g_free(d);
}

static void read_run(sqlite3_stmt *q, int column, uint8_t *run)
{
	const void *bytes = sqlite3_column_blob(q, column);

	memset(run, 0, RUN_BYTES);
	if (bytes)
		memcpy(run, bytes, (size_t)MIN(sqlite3_column_bytes(q, column), RUN_BYTES));
}

void dump_receipts(struct dump *d, const struct dump_receipts *r)
{
	static const char keys[] = "SELECT run, sequence, host, start_ns FROM batches UNION ALL "
				   "SELECT run, sequence, NULL, 0 FROM forgotten UNION ALL "
				   "SELECT run, expired, NULL, 0 FROM runs";
	static const char drops[] =
		"SELECT run, first, last, reason, host, received_ns, postmarked, expired FROM drops";
	static const char hosts[] =
		"SELECT host, heard_ns, interval_ns, postmarked, skew_ns, waiting, labels "
		"FROM hosts JOIN label_sets ON id = label_set";
	struct sql *sql = d->reader.sql;
	struct drop drop;

	for (sqlite3_stmt *q = sql_query(sql, keys, ""); sql_row(sql, q);) {
		read_run(q, 0, drop.run_id);
		r->on_key(r->ctx, drop.run_id, INT(1), (const char *)sqlite3_column_text(q, 2),
			  INT(3));
	}
	for (sqlite3_stmt *q = sql_query(sql, drops, ""); r->on_drop && sql_row(sql, q);) {
		drop = (struct drop){ .first = (uint64_t)INT(1), (uint64_t)INT(2) };
		read_run(q, 0, drop.run_id);
		g_strlcpy(drop.reason, sql_text(q, 3), sizeof(drop.reason));
		r->on_drop(r->ctx, &drop,
			   &(struct contact){ sql_text(q, 4), INT(5), .postmarked = INT(6) },
			   INT(7));
	}
	for (sqlite3_stmt *q = sql_query(sql, hosts, ""); r->on_contact && sql_row(sql, q);)
		r->on_contact(
			r->ctx,
			&(struct contact){ sql_text(q, 0), INT(1), INT(2), INT(3), INT(4), INT(5) },
			sql_text(q, 6));
}

GArray *dump_periods(struct dump *d)
{
	static const char query[] =
		"SELECT level, period_ns, pending, ?1 - min(kept_ns), ?1 - max(newest_ns) "
		"FROM rollups GROUP BY 2, 1, 3 ORDER BY 2 DESC, 1, 3";
	struct sql *sql = d->reader.sql;
	GArray *periods = ARRAY_OF(struct dump_period);

	for (sqlite3_stmt *q = sql_query(sql, query, "i", d->clock_ns); sql_row(sql, q);)
		g_array_append_vals(
			periods,
			&(struct dump_period){ (enum level)INT(0), INT(1), INT(2), INT(3), INT(4) },
			1);
	return periods;
}

static void read_labels(struct dump *d, int64_t id, struct batch *b, GArray *into)
{
	json_auto_t *labels = reader_load_labels(&d->reader, id);
	const char *name;
	json_t *value;

	json_object_foreach(labels, name, value)
		batch_add_label(b, into, name, text_of(value));
}

int64_t dump_rollups(struct dump *d, const struct dump_period *p, dump_rollup_fn *fn, void *ctx)
{
	static const char query[] =
		"SELECT shape, label_set, cells FROM rollups INDEXED BY rollups_by_period "
		"WHERE shape IN (0, 1, 2) AND level = ? AND period_ns = ? AND pending = ?";
	struct sql *sql = d->reader.sql;
	sqlite3_stmt *q = sql_query(sql, query, "iii", (int64_t)p->level, p->period_ns,
				    (int64_t)p->is_pending);
	int64_t damaged = 0;

	while (sql_row(sql, q)) {
		struct grouping by = shape_grouping((enum shape)INT(0));
		const void *packed = sqlite3_column_blob(q, 2);
		g_autoptr(Batch) holder = batch_new();
		struct cells cells;

		cells_init(&cells, &by);
		read_labels(d, INT(1), holder, holder->labels);
		if (cells_add_packed(&cells, (struct cell_key){ 0 }, packed,
				     (size_t)sqlite3_column_bytes(q, 2)))
			fn(ctx, (enum shape)INT(0), holder->labels, &cells);
		else
			damaged++;
		cells_clear(&cells);
	}
	return damaged;
}

void dump_function(struct dump *d, int64_t id, struct batch_module *m, struct batch_function *f)
{
	sqlite3_stmt *q = sqlite_function(&d->reader, id);

	*m = (struct batch_module){ sql_text(q, 3), sql_text(q, 1), INT(4) };
	*f = (struct batch_function){ (uint32_t)INT(5), (uint64_t)INT(2), sql_text(q, 0) };
}

json_t *dump_counter_set(struct dump *d, int64_t id)
{
	return sqlite_counter_set(&d->reader, d->counter_sets, id);
}

/* One batch on its way out, with the numbers that it gives to the store's ids. */
struct unpacking {
	struct dump *dump;
	struct dumped_batch *out;
	struct intern *modules, *functions, *counter_sets, *label_sets;
};

static uint32_t number_function(struct unpacking *u, int64_t id)
{
	struct batch *b = u->out->batch;
	struct batch_function f;
	struct batch_module m;
	bool added;
	uint32_t number = intern_add(u->functions, &id, sizeof(id), &added);

	if (!added)
		return number;
	dump_function(u->dump, id, &m, &f);
	f.module = intern_add(u->modules, &f.module, sizeof(f.module), &added);
	f.name = batch_text(b, f.name);
	g_array_append_val(b->functions, f);
	if (added)
		g_array_append_vals(b->modules,
				    &(struct batch_module){ batch_text(b, m.id),
							    batch_text(b, m.name), m.kernel },
				    1);
	return number;
}

static int64_t number_counter_set(struct unpacking *u, int64_t id)
{
	bool added;
	uint32_t number = intern_add(u->counter_sets, &id, sizeof(id), &added);

	if (added)
		json_array_append(u->out->seen.counter_sets, dump_counter_set(u->dump, id));
	return number;
}

/* A block of an upgraded store has only the label sets of its sightings. */
static void read_label_sets(struct unpacking *u, const struct block *block)
{
	static const char query[] = "SELECT label_set FROM batch_labels WHERE batch = ?";
	struct sql *sql = u->dump->reader.sql;
	struct batch *b = u->out->batch;
	bool added;

	for (uint32_t i = 0; i < block_label_sets(block); i++) {
		int64_t id = block_label_set(block, i, true);

		intern_add(u->label_sets, &id, sizeof(id), NULL);
		read_labels(u->dump, id, b, batch_add_label_set(b));
	}
	for (sqlite3_stmt *q = sql_query(sql, query, "i", u->out->id); sql_row(sql, q);) {
		intern_add(u->label_sets, &(int64_t){ INT(0) }, sizeof(int64_t), &added);
		if (added)
			read_labels(u->dump, INT(0), b, batch_add_label_set(b));
	}
}

static bool read_block(struct unpacking *u, const struct block *block)
{
	struct observations *seen = &u->out->seen;
	struct block_cursor samples = { 0 }, events = { 0 };
	struct block_sample sample;
	struct block_event event;
	struct block_total total;
	bool is_sound = true;

	read_label_sets(u, block);
	for (uint32_t i = 0; i < block_nodes(block); i++)
		g_array_append_vals(
			u->out->batch->nodes,
			&(struct batch_node){ block_caller(block, i),
					      number_function(u, block_function(block, i)) },
			1);
	ARRAY_EACH(struct block_group, g, block->groups) {
		g->counter_set = number_counter_set(u, g->counter_set);
		VECTOR_ADD(&seen->groups, struct block_group, *g);
	}
	while (block_next_sample(block, &samples, &sample)) {
		sample.at.function = number_function(u, sample.at.function);
		is_sound &= sample.at.node < block_nodes(block);
		VECTOR_ADD(&seen->samples, struct block_sample, sample);
	}
	while (block_next_event(block, &events, &event)) {
		event.at.function = number_function(u, event.at.function);
		is_sound &= event.at.node < block_nodes(block);
		VECTOR_ADD(&seen->events, struct block_event, event);
	}
	for (size_t i = 0; block_total(block, i, &total); i++) {
		total.counter_set = number_counter_set(u, total.counter_set);
		VECTOR_ADD(&seen->totals, struct block_total, total);
	}
	return is_sound;
}

static bool read_observations(struct dump *d, struct dumped_batch *out)
{
	sqlite3_stmt *q = sql_query(
		d->reader.sql, "SELECT samples, stacks FROM blocks WHERE batch = ?", "i", out->id);
	const void *samples = sql_row(d->reader.sql, q) ? sqlite3_column_blob(q, 0) : NULL;
	const void *stacks = samples ? sqlite3_column_blob(q, 1) : NULL;
	size_t len = stacks ? (size_t)sqlite3_column_bytes(q, 0) : 0;
	g_autoptr(Intern) modules = intern_new(), functions = intern_new();
	g_autoptr(Intern) counter_sets = intern_new(), label_sets = intern_new();
	AUTO_BLOCK struct block block = { 0 };
	uint32_t slices = 0;

	if (!stacks ||
	    !block_open(&block, samples, len, stacks, (size_t)sqlite3_column_bytes(q, 1)))
		return false;
	for (uint32_t i = 0; i < block_label_sets(&block); i++)
		slices |= 1U << block_slice_of(&block, i);
	return block_read_slices(&block, samples, len, slices) &&
	       read_block(
		       &(struct unpacking){ d, out, modules, functions, counter_sets, label_sets },
		       &block);
}

static void read_accounts(struct sql *sql, int64_t id, struct batch *b)
{
	static const char overhead[] =
		"SELECT kind, cpu, count, time_ns, measured, stage FROM overhead WHERE batch = ?";
	static const char losses[] = "SELECT reason, count, samples FROM losses WHERE batch = ?";
	static const char steps[] = "SELECT time_ns, action, subject, before, after, reason "
				    "FROM steps WHERE batch = ? ORDER BY rowid";

	for (sqlite3_stmt *q = sql_query(sql, overhead, "i", id); sql_row(sql, q);)
		g_array_append_vals(b->overhead,
				    &(struct batch_overhead){ TEXT(0), (int32_t)INT(1),
							      (uint64_t)INT(2), (uint64_t)INT(3),
							      INT(4), TEXT(5) },
				    1);
	for (sqlite3_stmt *q = sql_query(sql, losses, "i", id); sql_row(sql, q);)
		g_array_append_vals(b->losses,
				    &(struct batch_loss){ TEXT(0), (uint64_t)INT(1), INT(2) }, 1);
	for (sqlite3_stmt *q = sql_query(sql, steps, "i", id); sql_row(sql, q);)
		g_array_append_vals(
			b->steps,
			&(struct batch_step){ (uint64_t)((INT(0) - b->start_unix_ns) / US), TEXT(1),
					      TEXT(2), REAL(3), REAL(4), TEXT(5) },
			1);
}

static void read_settings(struct dump *d, sqlite3_stmt *q, struct batch *b)
{
	json_auto_t *shed = reader_json(&d->reader, sql_text(q, 22));

	read_run(q, 6, b->run_id);
	b->sequence = (uint64_t)INT(7);
	read_labels(d, INT(8), b, b->labels);
	b->start_unix_ns = INT(9);
	b->duration_ns = INT(10) - INT(9);
	b->agent_version = TEXT(11);
	b->engine = TEXT(12);
	b->rate = REAL(13);
	b->effective_rate = REAL(14);
	b->event_rate = REAL(15);
	b->probe_ns.mean = REAL(16);
	b->window_ns = INT(17);
	b->config_version = (uint64_t)INT(18);
	b->cpus = (uint32_t)INT(19);
	b->batches_dropped = (uint64_t)INT(20);
	b->budget_cores = REAL(21);
	for (size_t i = 0; i < json_array_size(shed); i++)
		g_ptr_array_add(b->shed, (void *)batch_text(b, text_of(json_array_get(shed, i))));
	b->memory = sqlite_memory(q, 23);
}

bool dump_batch(struct dump *d, int64_t before, struct dumped_batch *out)
{
	static const char query[] =
		"SELECT id, kept_ns, pending, postmarked, wire_bytes, received_ns, run, sequence,"
		"  label_set, start_ns, end_ns, agent_version, engine, rate, effective_rate,"
		"  event_rate, probe_ns, window_ns, config_version, cpus, batches_dropped,"
		"  budget_cores, shed, resident_bytes, peak_bytes, bpf_bytes, limit_bytes "
		"FROM batches WHERE id < ? ORDER BY id DESC LIMIT 1";
	struct sql *sql = d->reader.sql;
	sqlite3_stmt *q = sql_query(sql, query, "i", before);

	if (!sql_row(sql, q))
		return false;
	*out = (struct dumped_batch){ INT(0),
				      d->clock_ns - INT(1),
				      INT(2),
				      .batch = batch_new(),
				      .postmark = { INT(3) },
				      { (size_t)INT(4), INT(5), &out->postmark } };
	observations_init(&out->seen);
	read_settings(d, q, out->batch);
	read_accounts(sql, out->id, out->batch);
	out->is_damaged = !read_observations(d, out) || !batch_host(out->batch);
	return sql->rc == 0;
}

void dumped_batch_clear(struct dumped_batch *b)
{
	batch_free(b->batch);
	observations_clear(&b->seen);
}
