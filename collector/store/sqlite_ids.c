#include "collector/store/sqlite_ids.h"

#include <string.h>
#include <xxhash.h>

#include "collector/store/rollup.h"

#define FIRST_SLOTS 1024
#define MOST_SLOTS (1 << 21)
#define PROBES 8

struct memo {
	XXH128_hash_t hash;
	int64_t id; /* 0 if it is free, or until it is looked up */
};

struct ids {
	struct sql *sql;
	int64_t hour;
	struct quota added;
	uint64_t seed; /* secret, so that no agent can make its names pass for another's */
	GString *key;
	struct memo *slots; /* a cache: at its full size, new keys take the place of others */
	size_t mask;
};

#define TABLE(table, columns, marks)                                                               \
	{                                                                                          \
		"SELECT id, used FROM " table " WHERE (" columns ") = (" marks ")",                \
			"INSERT INTO " table " (" columns ", used) VALUES (" marks ", ?9)",        \
			"UPDATE " table " SET used = ? WHERE id = ?"                               \
	}
#define HOUR_PARAMETER 9

static const struct table {
	const char *select, *insert, *update;
} label_sets = TABLE("label_sets", "labels", "?"),
  modules = TABLE("modules", "identity, name, kernel", "?, ?, ?"),
  functions = TABLE("functions", "module, start, name", "?, ?, ?"),
  counter_sets = TABLE("counter_sets", "counters", "?");

struct ids *ids_new(struct sql *sql, int64_t hour)
{
	struct ids *ids = g_new(struct ids, 1);

	*ids = (struct ids){ sql,
			     hour,
			     .seed = (uint64_t)g_random_int() << 32 | g_random_int(),
			     g_string_new(NULL),
			     g_new0(struct memo, FIRST_SLOTS),
			     FIRST_SLOTS - 1 };
	return ids;
}

void ids_forget(struct ids *ids)
{
	memset(ids->slots, 0, (ids->mask + 1) * sizeof(*ids->slots));
}

void ids_set_hour(struct ids *ids, int64_t hour)
{
	ids->hour = hour;
	ids_forget(ids);
}

struct quota ids_take_added(struct ids *ids)
{
	struct quota added = ids->added;

	ids->added = (struct quota){ 0 };
	return added;
}

void ids_free(struct ids *ids)
{
	g_string_free(ids->key, TRUE);
	g_free(ids->slots);
	g_free(ids);
}

static void start_key(struct ids *ids, char kind, int64_t number, int64_t other)
{
	g_string_truncate(ids->key, 0);
	g_string_append_c(ids->key, kind);
	g_string_append_len(ids->key, (char *)(int64_t[]){ number, other }, 2 * sizeof(int64_t));
}

static void extend_key(struct ids *ids, const char *text)
{
	g_string_append_len(ids->key, text, (gssize)strlen(text) + 1);
}

/* Its own or a free one, or NULL. */
static struct memo *find_slot(const struct ids *ids, XXH128_hash_t hash)
{
	for (size_t i = 0; i < PROBES; i++) {
		struct memo *s = &ids->slots[(hash.low64 + i) & ids->mask];

		if (!s->id || (s->hash.low64 == hash.low64 && s->hash.high64 == hash.high64))
			return s;
	}
	return NULL;
}

static void grow(struct ids *ids)
{
	g_autofree struct memo *old = ids->slots;
	size_t n = ids->mask + 1;

	ids->slots = g_new0(struct memo, 2 * n);
	ids->mask = 2 * n - 1;
	for (const struct memo *s = old; s < old + n; s++) {
		struct memo *place = s->id ? find_slot(ids, s->hash) : NULL;

		if (place)
			*place = *s;
	}
}

/* Where the key's id is remembered, until the next call. */
static int64_t *recall(struct ids *ids)
{
	XXH128_hash_t hash = XXH3_128bits_withSeed(ids->key->str, ids->key->len, ids->seed);
	struct memo *s;

	while (!(s = find_slot(ids, hash)) && ids->mask + 1 < MOST_SLOTS)
		grow(ids);
	if (!s) {
		s = &ids->slots[(hash.low64 + hash.high64 % PROBES) & ids->mask];
		s->id = 0;
	}
	s->hash = hash;
	return &s->id;
}

static int64_t look_up(struct ids *ids, const struct table *table, const char *types, ...)
{
	va_list values;

	va_start(values, types);
	sqlite3_stmt *q = sql_vquery(ids->sql, table->select, types, values);
	bool found = sql_row(ids->sql, q);
	int64_t id = sqlite3_column_int64(q, 0), used = sqlite3_column_int64(q, 1);

	sqlite3_reset(q);
	if (!found && (q = sql_vquery(ids->sql, table->insert, types, values))) {
		sqlite3_bind_int64(q, HOUR_PARAMETER, ids->hour);
		sql_row(ids->sql, q);
		id = sqlite3_last_insert_rowid(ids->sql->db);
		*(table == &label_sets ? &ids->added.label_sets : &ids->added.names) += 1;
	} else if (used < ids->hour) {
		sql_run(ids->sql, table->update, "ii", ids->hour, id);
	}
	va_end(values);
	return id;
}

static int64_t of_json(struct ids *ids, const struct table *table, const json_t *json)
{
	g_autofree char *text = json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS);

	start_key(ids, 'j', table == &label_sets, 0);
	extend_key(ids, text);

	int64_t *id = recall(ids);
	return *id ? *id : (*id = look_up(ids, table, "s", text));
}

int64_t ids_of_label_set(struct ids *ids, const json_t *labels)
{
	return of_json(ids, &label_sets, labels);
}

int64_t ids_of_counter_set(struct ids *ids, json_t *owned)
{
	json_auto_t *set = owned;

	return of_json(ids, &counter_sets, set);
}

static int64_t *recall_labels(struct ids *ids, const GArray *const lists[2], bool whole)
{
	start_key(ids, 'l', whole, 0);
	for (int i = 0; i < 2; i++) {
		ARRAY_EACH(const struct batch_label, label, lists[i]) {
			extend_key(ids, label->name);
			extend_key(ids, label->value);
		}
	}
	return recall(ids);
}

struct label_ids ids_of_labels(struct ids *ids, const GArray *own, const GArray *hosts)
{
	const GArray *const lists[] = { own, hosts };
	struct label_ids found = { *recall_labels(ids, lists, true) };

	found.service = *recall_labels(ids, lists, false);
	if (found.all && found.service)
		return found;

	json_auto_t *all = json_object();
	for (int i = 0; i < 2; i++) {
		ARRAY_EACH(const struct batch_label, label, lists[i])
			json_object_set_new(all, label->name, json_string(label->value));
	}

	json_auto_t *service = shape_labels(SHAPE_HOSTS, all);
	found.all = ids_of_label_set(ids, all);
	found.service = ids_of_label_set(ids, service);
	*recall_labels(ids, lists, true) = found.all;
	*recall_labels(ids, lists, false) = found.service;
	return found;
}

int64_t ids_of_module(struct ids *ids, const struct batch_module *m)
{
	start_key(ids, 'm', m->kernel, 0);
	extend_key(ids, m->id);
	extend_key(ids, m->name);

	int64_t *id = recall(ids);
	return *id ? *id
		   : (*id = look_up(ids, &modules, "ssi", m->id, m->name, (int64_t)m->kernel));
}

int64_t ids_of_function(struct ids *ids, int64_t module, const struct batch_function *f)
{
	start_key(ids, 'f', module, (int64_t)f->start);
	extend_key(ids, f->name);

	int64_t *id = recall(ids);
	return *id ? *id : (*id = look_up(ids, &functions, "iis", module, f->start, f->name));
}
