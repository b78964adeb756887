/* Storing one batch, in one transaction. */
#include <string.h>

#include "base/clock.h"
#include "collector/store/sqlite.h"

#define FIRST_COUNT_PARAMETER 17

/* The store's id for each of the batch's entries. */
struct ids {
	int64_t batch, first_sample, first_event;
	int64_t *label_sets, *functions, *frames, *groups;
};

static char *canonical(json_t *owned)
{
	char *text = json_dumps(owned, JSON_COMPACT | JSON_SORT_KEYS);

	json_decref(owned);
	return text;
}

static json_t *with_labels(json_t *object, const GArray *labels)
{
	ARRAY_EACH(const struct batch_label, label, labels)
		json_object_set_new(object, label->name, json_string(label->value));
	return object;
}

/* The batch's labels go last, so that no sample can claim another host. */
static int64_t add_label_set(struct sql *sql, const struct batch *b, const GArray *own)
{
	g_autofree char *text = canonical(with_labels(with_labels(json_object(), own), b->labels));

	return sql_intern(sql, SQL_ROW("label_sets", "labels", "?"), "s", text);
}

static char *shed_text(const struct batch *b)
{
	json_t *features = json_array();

	for (guint i = 0; i < b->shed->len; i++)
		json_array_append_new(features, json_string(b->shed->pdata[i]));
	return canonical(features);
}

static void add_batch(struct sql *sql, const struct arrival *a, struct ids *ids)
{
	static const char link[] = "INSERT OR IGNORE INTO batch_labels VALUES (?, ?)";
	const struct batch *b = a->batch;
	int64_t own_labels = add_label_set(sql, b, b->labels);
	g_autofree char *shed = shed_text(b);

	ids->first_sample = sql_number(sql, sql_query(sql, "SELECT max(id) FROM samples", "")) + 1;
	ids->first_event = sql_number(sql, sql_query(sql, "SELECT max(id) FROM events", "")) + 1;
	ids->batch = sql_insert(
		sql,
		"INSERT INTO batches VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,"
		"?,?,?,?,?,?)",
		"bisiiiiisssddidiiiiiiiiddsiiii", b->run_id, sizeof(b->run_id), b->sequence,
		batch_host(b), own_labels, b->start_unix_ns, b->start_unix_ns + b->duration_ns,
		a->receipt.received_ns, (int64_t)a->receipt.wire_bytes, b->agent_version, b->engine,
		b->trigger, b->rate, b->effective_rate, b->window_ns, b->probe_ns.mean,
		(int64_t)b->cpus, (int64_t)b->counts_kernel, b->config_version, b->batches_dropped,
		ids->first_sample, (int64_t)b->samples->len, ids->first_event,
		(int64_t)b->events->len, b->event_rate, b->budget_cores, shed,
		b->memory.resident_bytes, b->memory.peak_bytes, b->memory.bpf_bytes,
		b->memory.limit_bytes);
	sql_insert(sql, link, "ii", ids->batch, own_labels);
	for (guint i = 0; i < b->label_sets->len; i++) {
		ids->label_sets[i] = add_label_set(sql, b, b->label_sets->pdata[i]);
		sql_insert(sql, link, "ii", ids->batch, ids->label_sets[i]);
	}
}

static void add_functions(struct sql *sql, const struct batch *b, int64_t *ids)
{
	g_autofree int64_t *modules = g_new(int64_t, b->modules->len + 1);
	int64_t *module = modules;

	ARRAY_EACH(const struct batch_module, m, b->modules)
		*module++ = sql_intern(sql, SQL_ROW("modules", "identity, name, kernel", "?, ?, ?"),
				       "ssi", m->id, m->name, (int64_t)m->kernel);
	ARRAY_EACH(const struct batch_function, f, b->functions)
		*ids++ = sql_intern(sql, SQL_ROW("functions", "module, start, name", "?, ?, ?"),
				    "iis", modules[f->module], f->start, f->name);
}

static void add_frames(struct sql *sql, const struct batch *b, const struct ids *ids)
{
	int64_t *id = ids->frames;

	ARRAY_EACH(const struct batch_node, node, b->nodes) {
		int64_t caller = node->caller == BATCH_NO_CALLER ? 0 : ids->frames[node->caller];

		*id++ = sql_intern(sql, SQL_ROW("frames", "caller, function, offset", "?, ?, ?"),
				   "iii", caller, ids->functions[node->function],
				   (int64_t)node->offset);
	}
}

static json_t *names_of(const struct batch_group *g)
{
	json_t *names = json_array();

	for (uint32_t i = 0; i < g->n_counters; i++)
		json_array_append_new(names, json_string(g->names[i]));
	return names;
}

static int64_t add_counter_set(struct sql *sql, json_t *owned)
{
	g_autofree char *text = canonical(owned);

	return sql_intern(sql, SQL_ROW("counter_sets", "counters", "?"), "s", text);
}

/* Where cores are all alike, the CPU's model says what they are. */
static const char *name_core_type(const struct batch *b, const char *core_type)
{
	ARRAY_EACH(const struct batch_label, label, b->labels) {
		if (!*core_type && strcmp(label->name, "cpu_model") == 0)
			return label->value;
	}
	return core_type;
}

static void add_ways(const struct batch_group *g, json_t *sampled, json_t *unsampled)
{
	for (uint32_t i = 0; i < g->n_counters; i++) {
		if (g->ways[i].precision)
			json_object_set_new(sampled, g->names[i],
					    json_string(g->ways[i].precision));
		else if (g->ways[i].unsampled)
			json_object_set_new(unsampled, g->names[i],
					    json_string(g->ways[i].unsampled));
	}
}

static int64_t add_schedule(struct sql *sql, const struct batch *b, const char *core_type)
{
	json_t *groups = json_array(), *metrics = json_array(), *missing = json_object();
	json_t *sampled = json_object(), *unsampled = json_object();

	ARRAY_EACH(const struct batch_group, g, b->groups) {
		if (strcmp(g->core_type, core_type) != 0)
			continue;
		json_array_append_new(
			groups, json_pack("{so sf}", "counters", names_of(g), "share", g->share));
		add_ways(g, sampled, unsampled);
	}
	ARRAY_EACH(const struct batch_metric, m, b->metrics) {
		if (strcmp(m->core_type, core_type) == 0)
			json_array_append_new(metrics, json_pack("{ss ss ss ss}", "name", m->name,
								 "formula", m->formula, "unit",
								 m->unit, "reason", m->reason));
	}
	ARRAY_EACH(const struct batch_missing, m, b->missing)
		json_object_set_new(missing, m->name, json_string(m->reason));
	return add_counter_set(sql, json_pack("{ss so so so so so}", "core_type",
					      name_core_type(b, core_type), "groups", groups,
					      "metrics", metrics, "missing", missing, "sampled",
					      sampled, "unsampled", unsampled));
}

static int64_t add_group(struct sql *sql, const struct batch *b, const struct batch_group *g,
			 const double *weights, int64_t batch_id, int64_t schedule)
{
	struct batch_probe time = batch_time_probe(b, g);
	json_t *probes = json_pack("[[ff]]", time.mean, time.error);

	for (uint32_t i = 0; i < g->n_counters; i++)
		json_array_append_new(probes, json_pack("[fff]", g->probes[i].mean,
							g->probes[i].error, weights[i]));

	g_autofree char *probes_text = canonical(probes);
	int64_t set = add_counter_set(sql, json_pack("{so sf sI}", "counters", names_of(g), "share",
						     g->share, "schedule", (json_int_t)schedule));

	return sql_insert(sql, "INSERT INTO groups VALUES (NULL, ?, ?, ?, ?)", "iids", batch_id,
			  set, g->share, probes_text);
}

static void add_groups(struct sql *sql, const struct arrival *a, const struct ids *ids)
{
	const struct batch *b = a->batch;
	const double *weights = a->weights;
	json_auto_t *schedules = json_object();
	int64_t *id = ids->groups;

	ARRAY_EACH(const struct batch_group, g, b->groups) {
		if (!json_object_get(schedules, g->core_type))
			json_object_set_new(schedules, g->core_type,
					    json_integer(add_schedule(sql, b, g->core_type)));
		*id++ = add_group(sql, b, g, weights, ids->batch,
				  json_integer_value(json_object_get(schedules, g->core_type)));
		weights += BATCH_MAX_COUNTERS;
	}
}

static void add_sample(struct sql *sql, const struct arrival *a, const struct ids *ids, guint i)
{
	const struct batch *b = a->batch;
	const struct batch_sample *s = ARRAY_AT(b->samples, struct batch_sample, i);
	const struct attribution *at = &a->attributions[i];
	uint32_t n_counts = verdict_is_valid(s->verdict)
				    ? ARRAY_AT(b->groups, struct batch_group, s->group)->n_counters
				    : 0;
	sqlite3_stmt *q = sql_query(
		sql,
		"INSERT INTO samples VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?, ?17,?,?,?,?,?,?,?,?,?,?,?, ?15, ?16)",
		"iiiiiiidiiiiiiii", ids->first_sample + i, s->time_us,
		ids->label_sets[s->label_set], ids->frames[s->stack], ids->functions[at->function],
		ids->functions[at->leaf], (int64_t)at->in_kernel, (double)at->thread_share,
		(int64_t)s->period_us, at->kept_us, at->valid_us, (int64_t)s->verdict,
		ids->groups[s->group], (int64_t)s->length_ns, (int64_t)at->cut,
		(int64_t)s->unwatched);

	for (uint32_t c = 0; q && c < BATCH_MAX_COUNTERS; c++) {
		if (c < n_counts)
			sqlite3_bind_int64(q, FIRST_COUNT_PARAMETER + (int)c,
					   g_array_index(b->counts, int64_t, s->first_count + c));
		else
			sqlite3_bind_null(q, FIRST_COUNT_PARAMETER + (int)c);
	}
	sql_row(sql, q);
}

static void add_event(struct sql *sql, const struct arrival *a, const struct ids *ids, guint i)
{
	const struct batch_event *e = ARRAY_AT(a->batch->events, struct batch_event, i);
	const struct attribution *at = &a->attributions[a->batch->samples->len + i];

	sql_insert(sql, "INSERT INTO events VALUES (?,?,?,?,?,?,?,?,?)", "iiiiiiiid",
		   ids->first_event + i, e->time_us, ids->label_sets[e->label_set],
		   ids->frames[e->stack], ids->functions[at->function], ids->functions[at->leaf],
		   ids->groups[e->group], (int64_t)e->counter, e->weight);
}

static void add_accounts(struct sql *sql, const struct batch *b, int64_t batch_id)
{
	ARRAY_EACH(const struct batch_overhead, o, b->overhead)
		sql_insert(sql, "INSERT INTO overhead VALUES (?, ?, ?, ?, ?, ?, ?)", "isiiiis",
			   batch_id, o->kind, (int64_t)o->cpu, (int64_t)o->measured, o->count,
			   o->time_ns, o->stage ? o->stage : "");
	ARRAY_EACH(const struct batch_loss, loss, b->losses)
		sql_insert(sql, "INSERT INTO losses VALUES (?, ?, ?, ?)", "isii", batch_id,
			   loss->reason, (int64_t)loss->samples, loss->count);
	ARRAY_EACH(const struct batch_step, s, b->steps)
		sql_insert(sql, "INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?)", "iissdds",
			   batch_id, b->start_unix_ns + (int64_t)s->time_us * US, s->action,
			   s->subject, s->before, s->after, s->reason);
}

static void add_all(struct sql *sql, const struct arrival *a)
{
	const struct batch *b = a->batch;
	g_autofree int64_t *label_sets = g_new0(int64_t, b->label_sets->len + 1);
	g_autofree int64_t *functions = g_new0(int64_t, b->functions->len + 1);
	g_autofree int64_t *frames = g_new0(int64_t, b->nodes->len + 1);
	g_autofree int64_t *groups = g_new0(int64_t, b->groups->len + 1);
	struct ids ids = { 0, 0, 0, label_sets, functions, frames, groups };

	add_batch(sql, a, &ids);
	add_functions(sql, b, functions);
	add_frames(sql, b, &ids);
	add_groups(sql, a, &ids);
	for (guint i = 0; i < b->samples->len; i++)
		add_sample(sql, a, &ids, i);
	for (guint i = 0; i < b->events->len; i++)
		add_event(sql, a, &ids, i);
	add_accounts(sql, b, ids.batch);
}

int sqlite_add(struct store *store, const struct arrival *a, bool *duplicate, struct error *err)
{
	struct sqlite_store *s = (struct sqlite_store *)store;
	struct sql *sql = s->writer;

	pthread_mutex_lock(&s->write_lock);
	sql_exec(sql, "BEGIN IMMEDIATE");
	*duplicate = sql_number(
		sql, sql_query(sql, "SELECT 1 FROM batches WHERE run = ? AND sequence = ?", "bi",
			       a->batch->run_id, sizeof(a->batch->run_id), a->batch->sequence));
	if (!*duplicate)
		add_all(sql, a);
	sql_exec(sql, "COMMIT");

	int rc = sql_result(sql, err);
	pthread_mutex_unlock(&s->write_lock);
	return rc < 0 ? error_wrap(err, rc, "cannot store the batch") : 0;
}
