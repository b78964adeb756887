/* Adds samples up into cells. It groups them in a hash table, since SQLite would sort them. */
#include <string.h>

#include "base/clock.h"
#include "base/intern.h"
#include "collector/store/sqlite.h"

/* Both queries start with these. */
enum column {
	TIME_NS,
	LABEL_SET,
	STACK,
	FUNCTION,
	LEAF,
	GROUP,
	OWN_COLUMNS,
};

enum sample_column {
	IN_KERNEL = OWN_COLUMNS,
	THREAD_SHARE,
	PERIOD_US,
	KEPT_US,
	VALID_US,
	VERDICT,
	CUT,
	UNWATCHED,
	LENGTH_NS, /* the counts follow it, as they do in the moments */
};

enum event_column {
	COUNTER = OWN_COLUMNS,
	WEIGHT,
};

#define ROWS_OF(table, first, columns)                                                             \
	WITH_CHOSEN                                                                                \
	"SELECT c.start_ns + s.time_us * 1000 AS time_ns, s.label_set, stack, function,"           \
	"  leaf, counter_group, " columns " FROM chosen c CROSS JOIN " table " s"                  \
	"  ON s.id >= c." first " AND s.id < c." first " + c." table                               \
	" WHERE time_ns >= ?1 AND time_ns < ?2"

static const char samples_query[] =
	ROWS_OF("samples", "first_sample",
		"in_kernel, thread_share, period_us, kept_us, valid_us, verdict, cut, unwatched,"
		"length_ns, c0, c1, c2, c3, c4, c5, c6, c7, c8, c9, c10, c11");
static const char events_query[] = ROWS_OF("events", "first_event", "counter, weight");

_Static_assert(BATCH_MAX_COUNTERS < MOMENTS_MAX_QUANTITIES, "time and a group's counters fit");

/* Ids are 0 where the grouping ignores them. */
struct key {
	int64_t time_ns, labels, function, leaf, stack, counter_set;
};

struct sums {
	struct key key;
	struct tally tally;
	size_t quantities;
	struct moments *moments;
	struct total *totals;
};

struct group {
	int64_t id, counter_set;
	size_t quantities;
	struct window_context context;
	double weights[MOMENTS_MAX_QUANTITIES]; /* of its event samples, usually */
};

struct name {
	int64_t id;
	struct function_name name;
};

struct stack_frame {
	int64_t id, caller;
	const struct function_name *function;
};

struct scan {
	struct reader reader;
	const struct grouping *by;
	struct intern *keys, *label_texts;
	GArray *sums;         /* by the key's number */
	json_t *labels;       /* an array, by key.labels - 1 */
	GArray *groups;       /* of the batch that is being read, or of a few */
	json_t *counter_sets; /* an object, by id */
	GHashTable *names, *frames;
	GStringChunk *texts;
};

/* Numbers the distinct values of the grouping's labels, from 1. */
static uint32_t label_group(struct scan *s, struct label_set *set)
{
	if (set->group)
		return set->group;

	json_auto_t *values = json_object();
	for (const char *const *name = s->by->labels; *name; name++)
		json_object_set(values, *name, json_object_get(set->labels, *name));

	g_autofree char *text = json_dumps(values, JSON_COMPACT);
	bool added;

	set->group = intern_add(s->label_texts, text, strlen(text), &added) + 1;
	if (added)
		json_array_append(s->labels, values);
	return set->group;
}

static const struct group *find_group(struct scan *s, int64_t id)
{
	struct sql *sql = s->reader.sql;
	struct group g = { .id = id, .quantities = 1 };

	ARRAY_EACH(const struct group, known, s->groups) {
		if (known->id == id)
			return known;
	}

	sqlite3_stmt *q = sql_query(
		sql, "SELECT probes, counter_set, share FROM groups WHERE id = ?", "i", id);
	json_auto_t *probes = reader_json(&s->reader, sql_row(sql, q) ? sql_text(q, 0) : "");

	g.counter_set = sqlite3_column_int64(q, 1);
	g.context.turn_share = sqlite3_column_double(q, 2);
	g.quantities = CLAMP(json_array_size(probes), 1, BATCH_MAX_COUNTERS + 1);
	for (size_t i = 0; i < g.quantities; i++) {
		json_unpack(json_array_get(probes, i), "[FF]", &g.context.probe[i],
			    &g.context.probe_error[i]);
		g.weights[i] = json_number_value(json_array_get(json_array_get(probes, i), 2));
	}
	/* Samples come batch by batch, so older groups will not be needed again. */
	if (s->groups->len >= 16)
		g_array_set_size(s->groups, 0);
	g_array_append_val(s->groups, g);
	return ARRAY_AT(s->groups, struct group, s->groups->len - 1);
}

static struct sums *find_sums(struct scan *s, sqlite3_stmt *row, struct label_set *labels,
			      const struct group *group)
{
	const struct grouping *by = s->by;
	struct key key = {
		.time_ns = by->step_ns
				   ? sqlite3_column_int64(row, TIME_NS) / by->step_ns * by->step_ns
				   : 0,
		.labels = label_group(s, labels),
		.function = by->function ? sqlite3_column_int64(row, FUNCTION) : 0,
		.leaf = by->leaf ? sqlite3_column_int64(row, LEAF) : 0,
		.stack = by->stack ? sqlite3_column_int64(row, STACK) : 0,
		.counter_set = group->counter_set,
	};
	bool added;
	uint32_t number = intern_add(s->keys, &key, sizeof(key), &added);

	if (added) {
		struct sums sums = { .key = key, .quantities = group->quantities };

		if (by->events)
			sums.totals = g_new0(struct total, group->quantities);
		g_array_append_val(s->sums, sums);
	}
	if (number >= MAX_CELLS)
		sql_fail(s->reader.sql, -E2BIG, TOO_MANY_CELLS);
	return ARRAY_AT(s->sums, struct sums, number);
}

static void add_watched_time(struct sums *sums, const struct group *group, double period_ns)
{
	total_add(&sums->totals[MOMENTS_TIME], period_ns);
	for (size_t q = 1; q < sums->quantities; q++)
		sums->totals[q].heaviest = fmax(sums->totals[q].heaviest, group->weights[q]);
}

static void add_sample(struct scan *s, sqlite3_stmt *row, const struct group *group,
		       struct sums *sums)
{
	enum verdict verdict = CLAMP(sqlite3_column_int(row, VERDICT), 0, VERDICT_OTHER);
	double period_ns = sqlite3_column_double(row, PERIOD_US) * US;
	double raw[MOMENTS_MAX_QUANTITIES];

	sums->tally.samples++;
	sums->tally.cut_stacks += sqlite3_column_int(row, CUT) != 0;
	sums->tally.verdicts[verdict]++;
	sums->tally.cpu_ns += period_ns;
	sums->tally.kernel_ns += sqlite3_column_int(row, IN_KERNEL) ? period_ns : 0;
	sums->tally.thread_shares += sqlite3_column_type(row, THREAD_SHARE) != SQLITE_NULL;
	sums->tally.thread_share += sqlite3_column_double(row, THREAD_SHARE);
	if (sums->totals && !sqlite3_column_int(row, UNWATCHED))
		add_watched_time(sums, group, period_ns);

	double weight_us =
		sqlite3_column_double(row, s->by->windows == WINDOWS_KEPT ? KEPT_US : VALID_US);
	if (s->by->windows == WINDOWS_NONE || weight_us == 0)
		return;
	if (!sums->moments)
		sums->moments = moments_new(sums->quantities);
	for (size_t q = 0; q < sums->moments->quantities; q++)
		raw[q] = sqlite3_column_double(row, LENGTH_NS + (int)q);
	moments_add(sums->moments, &group->context, weight_us * US, raw);
}

static void add_event(struct scan *s, sqlite3_stmt *row, const struct group *group,
		      struct sums *sums)
{
	uint64_t quantity = (uint64_t)sqlite3_column_int64(row, COUNTER) + 1;

	if (quantity < sums->quantities)
		total_add(&sums->totals[quantity], sqlite3_column_double(row, WEIGHT));
}

static void add_rows(struct scan *s, const char *query,
		     void (*add)(struct scan *s, sqlite3_stmt *row, const struct group *group,
				 struct sums *sums))
{
	const struct selection *sel = s->reader.selection;
	sqlite3_stmt *row = sql_query(s->reader.sql, query, "ii", sel->since_ns, sel->until_ns);

	while (sql_row(s->reader.sql, row)) {
		struct label_set *labels =
			reader_label_set(&s->reader, sqlite3_column_int64(row, LABEL_SET));

		if (!labels->selected)
			continue;

		const struct group *group = find_group(s, sqlite3_column_int64(row, GROUP));
		add(s, row, group, find_sums(s, row, labels, group));
	}
}

/* Code that was replaced can have two names at one start, and then neither is known to be right. */
static const char *later_name(struct scan *s, int64_t module, uint64_t start)
{
	sqlite3_stmt *q =
		sql_query(s->reader.sql,
			  "SELECT min(name) FROM functions WHERE module = ? AND start = ? "
			  "AND name != '' GROUP BY module HAVING count(*) = 1",
			  "ii", module, (int64_t)start);

	return sql_row(s->reader.sql, q) ? g_string_chunk_insert(s->texts, sql_text(q, 0)) : "";
}

static const struct function_name *find_name(struct scan *s, int64_t id)
{
	struct name *n = g_hash_table_lookup(s->names, &id);

	if (n || id == 0)
		return n ? &n->name : NULL;

	sqlite3_stmt *q =
		sql_query(s->reader.sql,
			  "SELECT f.name, m.name, f.start, m.identity, m.kernel, m.id "
			  "FROM functions f JOIN modules m ON m.id = f.module WHERE f.id = ?",
			  "i", id);
	if (!sql_row(s->reader.sql, q))
		sql_fail(s->reader.sql, -EIO, "the store is damaged: a function is missing");
	n = g_new(struct name, 1);
	n->id = id;
	n->name = (struct function_name){ g_string_chunk_insert(s->texts, sql_text(q, 0)),
					  g_string_chunk_insert_const(s->texts, sql_text(q, 1)),
					  (uint64_t)sqlite3_column_int64(q, 2),
					  g_string_chunk_insert_const(s->texts, sql_text(q, 3)),
					  sqlite3_column_int(q, 4) };
	if (!*n->name.name && g_str_has_prefix(n->name.module_id, JIT_PREFIX))
		n->name.name = later_name(s, sqlite3_column_int64(q, 5), n->name.start);
	g_hash_table_insert(s->names, &n->id, n);
	return &n->name;
}

/* Stacks share their outer frames. */
static const struct stack_frame *find_frame(struct scan *s, int64_t id)
{
	struct stack_frame *frame = g_hash_table_lookup(s->frames, &id);

	if (frame || id == 0)
		return frame;

	sqlite3_stmt *q = sql_query(s->reader.sql,
				    "SELECT caller, function FROM frames WHERE id = ?", "i", id);
	if (!sql_row(s->reader.sql, q))
		return NULL;
	if (g_hash_table_size(s->frames) >= MAX_CELLS)
		g_hash_table_remove_all(s->frames);
	frame = g_new(struct stack_frame, 1);
	*frame = (struct stack_frame){ id, sqlite3_column_int64(q, 0),
				       find_name(s, sqlite3_column_int64(q, 1)) };
	g_hash_table_insert(s->frames, &frame->id, frame);
	return frame;
}

static size_t find_stack(struct scan *s, int64_t id, const struct function_name **out)
{
	size_t depth = 0;

	for (const struct stack_frame *frame = find_frame(s, id); frame && depth < BATCH_MAX_DEPTH;
	     frame = find_frame(s, frame->caller))
		out[depth++] = frame->function;
	return depth;
}

static json_t *load_counters(struct scan *s, int64_t id)
{
	g_autofree char *key = g_strdup_printf("%" G_GINT64_FORMAT, id);

	if (!json_object_get(s->counter_sets, key)) {
		sqlite3_stmt *q = sql_query(
			s->reader.sql, "SELECT counters FROM counter_sets WHERE id = ?", "i", id);

		json_object_set_new(
			s->counter_sets, key,
			reader_json(&s->reader, sql_row(s->reader.sql, q) ? sql_text(q, 0) : ""));
	}
	return json_object_get(s->counter_sets, key);
}

static json_t *find_counters(struct scan *s, int64_t id)
{
	json_t *set = load_counters(s, id), *schedule = json_object_get(set, "schedule");

	if (json_is_integer(schedule) && json_integer_value(schedule) < id) {
		json_object_set(set, "schedule", load_counters(s, json_integer_value(schedule)));
	} else if (!schedule) {
		/* Stores may hold sets without one: a single group, which has all the turns. */
		json_object_set_new(set, "share", json_real(1));
		json_object_set_new(set, "schedule",
				    json_pack("{s[o] sO*}", "groups", json_copy(set), "missing",
					      json_object_get(set, "missing")));
	}
	return set;
}

static void emit(struct scan *s, const struct sums *sums, cell_fn *fn, void *ctx)
{
	const struct function_name *stack[BATCH_MAX_DEPTH];
	struct cell cell = {
		.time_ns = sums->key.time_ns,
		.labels = json_array_get(s->labels, (size_t)sums->key.labels - 1),
		.function = find_name(s, sums->key.function),
		.leaf = find_name(s, sums->key.leaf),
		.stack = stack,
		.depth = find_stack(s, sums->key.stack, stack),
		.tally = sums->tally,
		.counters = find_counters(s, sums->key.counter_set),
		.quantities = sums->quantities,
		.moments = sums->moments,
		.totals = sums->totals,
	};

	if (s->reader.sql->rc == 0)
		fn(ctx, &cell);
}

int sqlite_cells(struct store *store, const struct selection *sel, const struct grouping *by,
		 cell_fn *fn, void *ctx, struct error *err)
{
	g_autoptr(Intern) keys = intern_new();
	g_autoptr(Intern) label_texts = intern_new();
	g_autoptr(GArray) sums = ARRAY_OF(struct sums);
	g_autoptr(GArray) groups = ARRAY_OF(struct group);
	g_autoptr(GHashTable) names =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
	g_autoptr(GHashTable) frames =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
	g_autoptr(GStringChunk) texts = g_string_chunk_new(16384);
	json_auto_t *labels = json_array();
	json_auto_t *counter_sets = json_object();
	struct scan s = { { 0 },  by,           keys,  label_texts, sums, labels,
			  groups, counter_sets, names, frames,      texts };

	reader_begin(&s.reader, store, sel);
	add_rows(&s, samples_query, add_sample);
	if (by->events)
		add_rows(&s, events_query, add_event);
	ARRAY_EACH(struct sums, cell, sums) {
		emit(&s, cell, fn, ctx);
		g_free(cell->moments);
		g_free(cell->totals);
	}
	return reader_end(&s.reader, err);
}
