#include "collector/store/clickhouse/schema.h"

#include <stdlib.h>

#include "collector/store/clickhouse/papers.h"

/* The first release that is given codecs, LowCardinality and fsync. */
#define CURRENT_MAJOR 22
#define PREPARE_SECONDS 60
#define GREETING_NS (5 * SECOND)
#define PREPARE_TRIES 5

#define DETAIL_PARTITIONS "intDiv(kept_ns, 3600000000000)"
#define NAMES_PARTITIONS "intDiv(kept_ns, 2592000000000000)"
/* Hourly sums have the odd ones, as they are kept for longer. */
#define SUMS_PARTITIONS "intDiv(kept_ns, 86400000000000) * 2 + (level = 3)"

/*
 * Each table's columns, as "name Type". Word stands for a String with few distinct values. A type
 * may be followed by a codec for current releases, or by a default.
 */
static const struct table {
	const char *name, *version, *partitions,
		*order; /* version is NULL if no row replaces one */
	int granularity;
	const char *columns;
} tables[TABLES] = {
	[TABLE_PAPERS] = { "papers", "revision", NULL, "kind, name", 16,
			   "kind String; name String; revision Int64; body String" },
	[TABLE_SLICES] = { "slices", "kept_ns", DETAIL_PARTITIONS,
			   "hour, service, minute, batch, slice", 256,
			   "kept_ns Int64; hour UInt64; service Word; minute UInt64; batch UInt64;"
			   "slice UInt32; service_labels Word; host_labels String;"
			   "task_labels String; counter_set UInt64; quantities UInt8; exact UInt8;"
			   "origin_ns Int64; rate Float64; share Float64; probes Array(Float64);"
			   "errors Array(Float64); weights Array(Float64);"
			   "s.time_us Array(UInt32) Delta; s.quantity Array(UInt8);"
			   "s.function Array(UInt64); s.stack Array(String); s.flags Array(UInt8);"
			   "s.thread_share Array(Float32); s.period_us Array(UInt32);"
			   "s.kept_us Array(UInt64); s.valid_us Array(UInt64);"
			   "s.weight Array(Float64); s.raw Array(Array(UInt64))" },
	[TABLE_BATCHES] = { "batches", "kept_ns", DETAIL_PARTITIONS, "hour, run, sequence", 256,
			    "kept_ns Int64; hour UInt64; run UInt64; sequence UInt64 Delta;"
			    "batch UInt64 Delta; host String; labels String;"
			    "start_ns Int64 Delta; end_ns Int64 Delta; received_ns Int64 Delta;"
			    "wire_bytes Int64; samples Int64; overhead_ns Float64;"
			    "agent_version Word; engine Word; rate Float64; effective_rate Float64;"
			    "event_rate Float64; probe_ns Float64; window_ns Int64;"
			    "config_version Int64; cpus Int64; batches_dropped Int64;"
			    "postmarked Int64; budget_cores Float64; shed Word;"
			    "resident_bytes Int64; peak_bytes Int64; bpf_bytes Int64;"
			    "limit_bytes Int64; services Array(Word);"
			    "overhead.kind Array(Word); overhead.stage Array(Word);"
			    "overhead.cpu Array(Int64); overhead.measured Array(Int64);"
			    "overhead.count Array(Int64); overhead.time_ns Array(Int64);"
			    "losses.reason Array(Word); losses.samples Array(Int64);"
			    "losses.count Array(Int64); steps.time_ns Array(Int64);"
			    "steps.action Array(String); steps.subject Array(String);"
			    "steps.before Array(Float64); steps.after Array(Float64);"
			    "steps.reason Array(String)" },
	[TABLE_FUNCTIONS] = { "functions", "kept_ns", NAMES_PARTITIONS, "place, id", 128,
			      "kept_ns Int64; place UInt64 Delta; id UInt64; module_id String;"
			      "module Word; kernel Int64; start UInt64; name String" },
	[TABLE_COUNTER_SETS] = { "counter_sets", "kept_ns", NAMES_PARTITIONS, "id", 16,
				 "kept_ns Int64; id UInt64; counters String" },
	[TABLE_CONTACTS] = { "contacts", "kept_ns", NAMES_PARTITIONS, "host", 8192,
			     "kept_ns Int64; host String; labels String; heard_ns Int64;"
			     "interval_ns Int64; postmarked Int64; skew_ns Int64; waiting Int64" },
	[TABLE_DROPS] = { "drops", "kept_ns", DETAIL_PARTITIONS, "run, received_ns, first, last",
			  1024,
			  "kept_ns Int64; run UInt64; first Int64; last Int64; host String;"
			  "reason Word; postmarked Int64; received_ns Int64" },
	[TABLE_ABSENT] = { "absent", "kept_ns", NAMES_PARTITIONS, "run, word, expired, bits", 256,
			   "kept_ns Int64; run UInt64; word UInt64; bits UInt64; expired Int64" },
	[TABLE_SUMS] = { "sums", NULL, SUMS_PARTITIONS, "level, shape, hour, service, minute, turn",
			 1024,
			 "kept_ns Int64; level Int64; shape Int64; hour UInt64; minute UInt64;"
			 "turn UInt64; service Word; service_labels Word; host_labels String;"
			 "function UInt64; counter_set UInt64; quantities UInt8; exact UInt8;"
			 "totals Array(Float64); peaks Array(Float64)" },
	[TABLE_TURNS] = { "turns", "kept_ns", SUMS_PARTITIONS, "minute, level, turn", 64,
			  "kept_ns Int64; level Int64; minute UInt64; turn UInt64; oldest_ns Int64;"
			  "covered Int64; sources Array(UInt64); batches Array(UInt64)" },
	[TABLE_NEWS] = { "news", "posted_s", "intDiv(posted_s, 3600)", "writer, serial", 8,
			 "writer UInt64; serial UInt64; body String;"
			 "posted_s Int64 DEFAULT toInt64(toUInt32(now()))" },
	[TABLE_CHUNKS] = { "chunks", "number", NULL, "file, number", 1,
			   "file String; number Int64; bytes String" },
};

struct preparing {
	struct ch_session session;
	bool is_replicated;
	GPtrArray *columns; /* that exist, as "table column" */
};

const char *ch_table_name(enum ch_table table)
{
	return tables[table].name;
}

static char **columns_of(const struct table *t)
{
	char **columns = g_strsplit(t->columns, ";", -1);

	for (char **c = columns; *c; c++)
		g_strstrip(*c);
	return columns;
}

char *ch_table_columns(enum ch_table table)
{
	g_auto(GStrv) columns = columns_of(&tables[table]);
	GString *out = g_string_new(tables[table].name);

	for (char **c = columns; *c && !strstr(*c, " DEFAULT "); c++)
		g_string_append_printf(out, "%s`%.*s`", c == columns ? " (" : ", ",
				       (int)strcspn(*c, " "), *c);
	return g_string_free(g_string_append_c(out, ')'), FALSE);
}

void ch_fill(struct ch_session *s, enum ch_table table, const struct vector *rows)
{
	g_autofree char *columns = ch_table_columns(table);

	ch_insert(s, columns, &rows, 1, table != TABLE_NEWS && table != TABLE_CONTACTS);
}

static char *declare(const struct preparing *p, const char *column)
{
	bool is_current = p->session.replica->is_current;
	int name = (int)strcspn(column, " ");
	GString *out = g_string_new(column + name);
	bool has_delta = g_string_replace(out, " Delta", "", 0);

	g_string_replace(out, "Word", is_current ? "LowCardinality(String)" : "String", 0);
	if (is_current)
		g_string_append(out, has_delta ? " CODEC(Delta, ZSTD(1))" : " CODEC(ZSTD(1))");

	g_autofree char *type = g_string_free(out, FALSE);

	return g_strdup_printf("`%.*s`%s", name, column, type);
}

static char *engine_of(const struct preparing *p, const struct table *t)
{
	const char *family = t->version ? "Replacing" : "", *version = t->version ? t->version : "";

	if (!p->is_replicated)
		return g_strdup_printf("%sMergeTree(%s)", family, version);
	return g_strdup_printf(
		"Replicated%sMergeTree('/clickhouse/saccade/%s/%zu/%s', '{replica}'%s%s)", family,
		p->session.replica->endpoint.login->database, p->session.shard->number + 1, t->name,
		*version ? ", " : "", version);
}

static void create_table(struct preparing *p, const struct table *t)
{
	g_auto(GStrv) columns = columns_of(t);
	g_autoptr(GString) list = g_string_new(NULL);
	g_autofree char *engine = engine_of(p, t);
	bool syncs = p->session.replica->is_current && !p->is_replicated;

	for (char **c = columns; *c; c++) {
		g_autofree char *declared = declare(p, *c);

		g_string_append_printf(list, "%s%s", list->len ? ", " : "", declared);
	}
	ch_exec(&p->session,
		"CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = %s PARTITION BY %s ORDER BY (%s)"
		" SETTINGS index_granularity = %d, old_parts_lifetime = 60%s",
		t->name, list->str, engine, t->partitions ? t->partitions : "tuple()", t->order,
		t->granularity, syncs ? ", fsync_after_insert = 1, fsync_part_directory = 1" : "");
}

static bool has_column(const struct preparing *p, const struct table *t, const char *column)
{
	g_autofree char *key =
		g_strdup_printf("%s %.*s", t->name, (int)strcspn(column, " "), column);

	return g_ptr_array_find_with_equal_func(p->columns, key, g_str_equal, NULL);
}

/* Versions only add, so collectors of the last one go on while the others are upgraded. */
static void complete_table(struct preparing *p, const struct table *t)
{
	g_auto(GStrv) columns = columns_of(t);

	if (!has_column(p, t, columns[0])) {
		create_table(p, t);
		return;
	}
	for (char **c = columns; *c; c++) {
		g_autofree char *declared = declare(p, *c);

		if (!has_column(p, t, *c))
			ch_exec(&p->session, "ALTER TABLE %s ADD COLUMN %s", t->name, declared);
	}
}

static void open_database(struct preparing *p)
{
	struct ch_session *s = &p->session;
	const char *name = s->replica->endpoint.login->database;
	int64_t found[3];

	ch_integers(s, found, G_N_ELEMENTS(found),
		    "SELECT toInt64(splitByChar('.', version())[1]),"
		    " assumeNotNull((SELECT count() FROM system.databases WHERE name = '%s')),"
		    " assumeNotNull((SELECT count() FROM system.macros WHERE macro = 'replica'))",
		    name);
	if (!found[0])
		ch_fail(s, -EIO, "%s does not answer as ClickHouse would",
			s->replica->endpoint.url);
	s->replica->is_current = found[0] >= CURRENT_MAJOR;
	p->is_replicated = found[2];
	if (!p->is_replicated && s->shard->n_replicas > 1)
		ch_fail(s, -EINVAL,
			"%s is named as a replica, but its configuration has no macro 'replica'",
			s->replica->endpoint.url);
	if (!found[1])
		ch_exec(s, "CREATE DATABASE IF NOT EXISTS %s", name);
	s->outside = false;
	ch_select(s, "s", ch_take_text, p->columns,
		  "SELECT concat(table, ' ', name) FROM system.columns"
		  " WHERE database = currentDatabase()");
}

static void check_version(struct preparing *p)
{
	struct ch_session *s = &p->session;
	bool is_ours = has_column(p, &tables[TABLE_PAPERS], "revision");
	json_auto_t *schema = is_ours ? ch_read_paper(s, PAPER_STORE, "schema") : NULL;
	json_int_t version = json_integer_value(json_object_get(schema, "version"));

	if (p->columns->len && !is_ours)
		ch_fail(s, -EINVAL,
			"the database %s on %s is another program's; end --store with another name",
			s->replica->endpoint.login->database, s->replica->endpoint.url);
	if (version > CH_SCHEMA_VERSION)
		ch_fail(s, -EPROTO,
			"a newer release wrote the store on %s: its schema is %d, and this one's %d; "
			"upgrade saccade-collector",
			s->replica->endpoint.url, (int)version, CH_SCHEMA_VERSION);
}

/* Servers that held tables before they were given ZooKeeper would each have a part of the data. */
static void check_replication(struct preparing *p)
{
	struct ch_session *s = &p->session;

	if (s->shard->n_replicas > 1 &&
	    ch_integer(s,
		       "SELECT count() FROM system.replicas WHERE database = currentDatabase()") <
		    TABLES)
		ch_fail(s, -EINVAL, "%s is named as a replica, but its tables are not replicated",
			s->replica->endpoint.url);
}

static int prepare(struct ch_shard *sh, struct ch_replica *r, struct error *err)
{
	g_autoptr(GPtrArray) columns = g_ptr_array_new_with_free_func(g_free);
	struct preparing p = { ch_begin(sh, PREPARE_SECONDS, NULL), .columns = columns };

	p.session.replica = r;
	p.session.is_pinned = p.session.outside = true;
	/* A server that hangs should not hold up the watch over the others. */
	p.session.deadline_ns = monotonic_ns() + GREETING_NS;
	ch_integer(&p.session, "SELECT toInt64(1)");
	p.session.deadline_ns += PREPARE_SECONDS * SECOND;
	open_database(&p);
	check_version(&p);
	for (enum ch_table t = 0; t < TABLES; t++)
		complete_table(&p, &tables[t]);
	check_replication(&p);
	return ch_end(&p.session, err);
}

/* Collectors that start together get in each other's way. */
int ch_prepare_schema(struct ch_shard *sh, struct ch_replica *r, struct error *err)
{
	int rc = prepare(sh, r, err);

	for (int i = 1; rc == -EIO && i < PREPARE_TRIES; i++) {
		g_usleep((gulong)g_random_int_range(100000, 500000));
		rc = prepare(sh, r, err);
	}
	r->is_prepared = rc == 0;
	return rc;
}
