/* Storing batches. Those that come while one transaction is under way share the next. */
#include "base/clock.h"
#include "collector/store/admission.h"
#include "collector/store/observations.h"
#include "collector/store/sqlite.h"
#include "collector/store/sqlite_ids.h"

struct job {
	const struct arrival *arrival;
	bool *duplicate;
	struct error *err;
	int rc;
	bool done;
	struct quota charged;
};

/* One batch on its way in, with the store's id for each of its entries. */
struct entry {
	struct sqlite_store *store;
	const struct arrival *arrival;
	int64_t id;
	int64_t *functions;
	struct block_draft draft;
};

static struct label_ids link_labels(struct entry *e, const GArray *own)
{
	struct label_ids ids = ids_of_labels(e->store->ids, own, e->arrival->batch->labels);

	sql_run(e->store->writer, "INSERT OR IGNORE INTO batch_labels VALUES (?, ?)", "ii", e->id,
		ids.all);
	sql_run(e->store->writer, "INSERT OR IGNORE INTO batch_services VALUES (?, ?)", "ii", e->id,
		ids.service);
	return ids;
}

static void add_batch(struct entry *e)
{
	const struct batch *b = e->arrival->batch;
	const struct receipt *r = &e->arrival->receipt;
	struct books *books = &e->store->books;
	g_autofree char *shed = batch_shed_text(b);

	e->id = sql_run(
		e->store->writer,
		"INSERT INTO batches VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,"
		"?,?,?,?,?,?, ?,1,?,?)",
		"bisiiiiisssddidiiiiiiddsiiiiiid", b->run_id, sizeof(b->run_id), b->sequence,
		batch_host(b), ids_of_labels(e->store->ids, b->labels, b->labels).all,
		b->start_unix_ns, b->start_unix_ns + b->duration_ns, r->received_ns,
		(int64_t)r->wire_bytes, b->agent_version, b->engine, b->trigger, b->rate,
		b->effective_rate, b->window_ns, b->probe_ns.mean, (int64_t)b->cpus,
		(int64_t)b->counts_kernel, b->config_version, b->batches_dropped,
		(int64_t)b->samples->len, (int64_t)b->events->len, b->event_rate, b->budget_cores,
		shed, b->memory.resident_bytes, b->memory.peak_bytes, b->memory.bpf_bytes,
		b->memory.limit_bytes, books->clock_ns,
		(int64_t)(r->postmark && r->postmark->sent_unix_ns), batch_overhead_ns(b));
	books->longest_ns = MAX(books->longest_ns, b->duration_ns);
	books->status.unrolled++;
}

static void add_label_sets(struct entry *e)
{
	const struct batch *b = e->arrival->batch;
	g_autofree struct block_label_set *sets =
		g_new0(struct block_label_set, b->label_sets->len + 1);

	link_labels(e, b->labels);
	for (guint i = 0; i < b->label_sets->len; i++) {
		struct label_ids ids = link_labels(e, b->label_sets->pdata[i]);

		sets[i] = (struct block_label_set){ ids.all, ids.service };
	}
	ARRAY_EACH(const struct batch_sample, s, b->samples)
		sets[s->label_set].sightings++;
	ARRAY_EACH(const struct batch_event, v, b->events)
		sets[v->label_set].sightings++;
	block_plan_slices(sets, b->label_sets->len);
	for (guint i = 0; i < b->label_sets->len; i++)
		block_add_label_set(&e->draft, &sets[i]);
}

static void add_stacks(struct entry *e)
{
	const struct batch *b = e->arrival->batch;
	g_autofree int64_t *modules = g_new(int64_t, b->modules->len + 1);
	int64_t *module = modules, *function = e->functions;

	ARRAY_EACH(const struct batch_module, m, b->modules)
		*module++ = ids_of_module(e->store->ids, m);
	ARRAY_EACH(const struct batch_function, f, b->functions) {
		*function = ids_of_function(e->store->ids, modules[f->module], f);
		block_add_function(&e->draft, *function++);
	}
	ARRAY_EACH(const struct batch_node, node, b->nodes)
		block_add_node(&e->draft, node);
}

/* Sets share their schedules, each of which gets a row of its own. */
static int64_t *find_counter_sets(struct entry *e, json_t *sets)
{
	int64_t *ids = g_new0(int64_t, json_array_size(sets) + 1), schedule_id = 0;
	json_auto_t *last = NULL;
	json_t *set;
	size_t i;

	json_array_foreach(sets, i, set) {
		json_t *schedule = json_object_get(set, "schedule");

		if (schedule && schedule != last) {
			json_decref(last);
			last = json_incref(schedule);
			schedule_id = ids_of_counter_set(e->store->ids, json_incref(schedule));
		}
		if (schedule)
			json_object_set_new(set, "schedule", json_integer(schedule_id));
		ids[i] = ids_of_counter_set(e->store->ids, json_incref(set));
	}
	return ids;
}

static void add_observations(struct entry *e)
{
	AUTO_OBSERVATIONS struct observations o = { 0 };

	observations_of(e->arrival, &o);

	g_autofree int64_t *sets = find_counter_sets(e, o.counter_sets);

	VECTOR_EACH(struct block_group, g, &o.groups) {
		g->counter_set = sets[g->counter_set];
		block_add_group(&e->draft, g);
	}
	VECTOR_EACH(struct block_sample, s, &o.samples) {
		s->at.function = e->functions[s->at.function];
		block_add_sample(&e->draft, s);
	}
	VECTOR_EACH(struct block_event, v, &o.events) {
		v->at.function = e->functions[v->at.function];
		block_add_event(&e->draft, v);
	}
	VECTOR_EACH(struct block_total, t, &o.totals) {
		t->counter_set = sets[t->counter_set];
		block_add_total(&e->draft, t);
	}
}

void sqlite_add_block(struct sql *sql, int64_t batch, struct block_draft *draft)
{
	g_autoptr(GBytes) samples = NULL;
	g_autoptr(GBytes) stacks = NULL;

	block_pack(draft, &samples, &stacks);
	sql_run(sql, "INSERT INTO blocks VALUES (?, ?, ?)", "ibb", batch,
		g_bytes_get_data(samples, NULL), g_bytes_get_size(samples),
		g_bytes_get_data(stacks, NULL), g_bytes_get_size(stacks));
}

static void add_accounts(struct sql *sql, const struct batch *b, int64_t batch_id)
{
	ARRAY_EACH(const struct batch_overhead, o, b->overhead)
		sql_run(sql, "INSERT INTO overhead VALUES (?, ?, ?, ?, ?, ?, ?)", "isiiiis",
			batch_id, o->kind, (int64_t)o->cpu, (int64_t)o->measured, o->count,
			o->time_ns, o->stage ? o->stage : "");
	ARRAY_EACH(const struct batch_loss, loss, b->losses)
		sql_run(sql, "INSERT INTO losses VALUES (?, ?, ?, ?, ?)", "isiii", batch_id,
			loss->reason, (int64_t)loss->samples, loss->count,
			b->start_unix_ns + b->duration_ns);
	ARRAY_EACH(const struct batch_step, s, b->steps)
		sql_run(sql, "INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?)", "iissdds", batch_id,
			b->start_unix_ns + (int64_t)s->time_us * US, s->action, s->subject,
			s->before, s->after, s->reason);
}

static void add_all(struct sqlite_store *s, const struct arrival *a)
{
	const struct batch *b = a->batch;
	g_autofree int64_t *functions = g_new0(int64_t, b->functions->len + 1);
	struct entry e = { s, a, 0, functions };

	add_batch(&e);
	add_label_sets(&e);
	add_stacks(&e);
	add_observations(&e);
	sqlite_add_block(s->writer, e.id, &e.draft);
	add_accounts(s->writer, b, e.id);
}

/* Without the refund, retries against a full disk would use up the host's quota. */
static void fail_job(struct sqlite_store *s, struct job *j, int rc, const struct error *why)
{
	spending_add(s->spent, batch_host(j->arrival->batch), j->charged, -1);
	j->rc = error_set(j->err, rc, "cannot store the batch: %s", why->text);
}

static void do_jobs(struct sqlite_store *s, struct job *const *jobs, size_t n)
{
	struct error why;

	sqlite_begin(s);
	for (size_t i = 0; i < n; i++) {
		struct job *j = jobs[i];

		j->rc = sqlite_admit(s, j->arrival, j->duplicate, j->err);
		if (j->rc == 0 && !*j->duplicate)
			add_all(s, j->arrival);
		j->charged = ids_take_added(s->ids);
		spending_add(s->spent, batch_host(j->arrival->batch), j->charged, 1);
	}

	int rc = sqlite_commit(s, &why);
	for (size_t i = 0; i < n; i++) {
		if (rc < 0)
			fail_job(s, jobs[i], rc, &why);
		jobs[i]->done = true;
	}
}

int sqlite_add(struct store *store, const struct arrival *a, bool *duplicate, struct error *err)
{
	struct sqlite_store *s = (struct sqlite_store *)store;
	struct job job = { a, duplicate, err };

	pthread_mutex_lock(&s->lock);
	g_ptr_array_add(s->arriving, &job);
	pthread_mutex_unlock(&s->lock);

	pthread_mutex_lock(&s->write_lock);
	if (!job.done) {
		size_t n;

		pthread_mutex_lock(&s->lock);
		g_autofree struct job **jobs = (struct job **)g_ptr_array_steal(s->arriving, &n);
		pthread_mutex_unlock(&s->lock);
		do_jobs(s, jobs, n);
	}
	pthread_mutex_unlock(&s->write_lock);
	return job.rc;
}
