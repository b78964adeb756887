#include "collector/store/sqlite.h"

#define APPLICATION_ID 1396786019 /* "SACc" */
#define VERSION 3

/*
 * Version 1, which a new store starts from too. Samples keep their raw counts, so that any
 * weighting or formula can be applied later.
 */
static const char schema[] =
	/* JSON with sorted keys: a batch's own labels, or those together with a sample's. */
	"CREATE TABLE label_sets (id INTEGER PRIMARY KEY, labels TEXT NOT NULL UNIQUE);"
	"CREATE TABLE modules (id INTEGER PRIMARY KEY, identity TEXT NOT NULL, name TEXT NOT NULL,"
	"  kernel INT NOT NULL, UNIQUE (identity, name, kernel));"
	"CREATE TABLE functions (id INTEGER PRIMARY KEY, module INT NOT NULL, start INT NOT NULL,"
	"  name TEXT NOT NULL, UNIQUE (module, start, name));"
	/* A tree; a root's caller is 0. */
	"CREATE TABLE frames (id INTEGER PRIMARY KEY, caller INT NOT NULL, function INT NOT NULL,"
	"  offset INT NOT NULL, UNIQUE (caller, function, offset));"
	/* JSON, as struct cell has it, but a set's schedule is the id of another row. */
	"CREATE TABLE counter_sets (id INTEGER PRIMARY KEY, counters TEXT NOT NULL UNIQUE);"

	"CREATE TABLE batches (id INTEGER PRIMARY KEY, run BLOB NOT NULL, sequence INT NOT NULL,"
	"  host TEXT NOT NULL, label_set INT NOT NULL, start_ns INT NOT NULL, end_ns INT NOT NULL,"
	"  received_ns INT NOT NULL, wire_bytes INT NOT NULL, agent_version TEXT NOT NULL,"
	"  engine TEXT NOT NULL, trigger TEXT NOT NULL, rate REAL NOT NULL,"
	"  effective_rate REAL NOT NULL, window_ns INT NOT NULL, probe_ns REAL NOT NULL,"
	"  cpus INT NOT NULL, counts_kernel INT NOT NULL, config_version INT NOT NULL,"
	"  batches_dropped INT NOT NULL, first_sample INT NOT NULL, samples INT NOT NULL,"
	"  UNIQUE (run, sequence));"
	"CREATE INDEX batches_by_end ON batches (end_ns);"
	"CREATE TABLE batch_labels (batch INT, label_set INT, PRIMARY KEY (batch, label_set))"
	"  WITHOUT ROWID;"
	/* probes is JSON: [mean, error] for the time, then for each counter. */
	"CREATE TABLE groups (id INTEGER PRIMARY KEY, batch INT NOT NULL, counter_set INT NOT NULL,"
	"  share REAL NOT NULL, probes TEXT NOT NULL);"
	/* A batch's samples have consecutive ids, so this table needs no index. */
	"CREATE TABLE samples (id INTEGER PRIMARY KEY, time_us INT NOT NULL, label_set INT NOT NULL,"
	"  stack INT NOT NULL, function INT NOT NULL, leaf INT NOT NULL, in_kernel INT NOT NULL,"
	"  thread_share REAL, period_us INT NOT NULL, kept_us INT NOT NULL, valid_us INT NOT NULL,"
	"  verdict INT NOT NULL, counter_group INT NOT NULL,"
	"  length_ns INT NOT NULL, c0 INT, c1 INT, c2 INT, c3 INT, c4 INT, c5 INT, c6 INT, c7 INT,"
	"  c8 INT, c9 INT, c10 INT, c11 INT);"
	"CREATE TABLE overhead (batch INT NOT NULL, kind TEXT NOT NULL, cpu INT NOT NULL,"
	"  measured INT NOT NULL, count INT NOT NULL, time_ns INT NOT NULL);"
	"CREATE INDEX overhead_by_batch ON overhead (batch);"
	"CREATE TABLE losses (batch INT NOT NULL, reason TEXT NOT NULL, samples INT NOT NULL,"
	"  count INT NOT NULL);"
	"CREATE INDEX losses_by_batch ON losses (batch);"

	"PRAGMA application_id = " G_STRINGIFY(APPLICATION_ID) "; PRAGMA user_version = 1;";

/* Finding the root of each stack would slow every query, so a sample says whether it is cut. */
static const char to_version_2[] =
	"ALTER TABLE samples ADD COLUMN cut INT NOT NULL DEFAULT 0;"
	"WITH RECURSIVE below (id) AS (SELECT r.id FROM frames r"
	"    JOIN functions f ON f.id = r.function JOIN modules m ON m.id = f.module"
	"    WHERE r.caller = 0 AND m.name = '" CUT_MODULE "'"
	"  UNION SELECT frames.id FROM frames JOIN below ON caller = below.id) "
	"UPDATE samples SET cut = 1 WHERE stack IN below;"
	"PRAGMA user_version = 2;";

/*
 * Event samples, laid out as samples are. A counter's `probes` may now end with its usual weight.
 * Then the agent's ceilings, with 0 for what is unset or unknown; `shed` is a JSON array.
 */
static const char to_version_3[] =
	"CREATE TABLE events (id INTEGER PRIMARY KEY, time_us INT NOT NULL, label_set INT NOT NULL,"
	"  stack INT NOT NULL, function INT NOT NULL, leaf INT NOT NULL, counter_group INT NOT NULL,"
	"  counter INT NOT NULL, weight REAL NOT NULL);"
	"ALTER TABLE batches ADD COLUMN first_event INT NOT NULL DEFAULT 0;"
	"ALTER TABLE batches ADD COLUMN events INT NOT NULL DEFAULT 0;"
	"ALTER TABLE batches ADD COLUMN event_rate REAL NOT NULL DEFAULT 0;"
	"ALTER TABLE samples ADD COLUMN unwatched INT NOT NULL DEFAULT 0;"

	"ALTER TABLE overhead ADD COLUMN stage TEXT NOT NULL DEFAULT '';"
	"ALTER TABLE batches ADD COLUMN budget_cores REAL NOT NULL DEFAULT 0;"
	"ALTER TABLE batches ADD COLUMN shed TEXT NOT NULL DEFAULT '[]';"
	"ALTER TABLE batches ADD COLUMN resident_bytes INT NOT NULL DEFAULT 0;"
	"ALTER TABLE batches ADD COLUMN peak_bytes INT NOT NULL DEFAULT 0;"
	"ALTER TABLE batches ADD COLUMN bpf_bytes INT NOT NULL DEFAULT 0;"
	"ALTER TABLE batches ADD COLUMN limit_bytes INT NOT NULL DEFAULT 0;"
	"CREATE TABLE steps (batch INT NOT NULL, time_ns INT NOT NULL, action TEXT NOT NULL,"
	"  subject TEXT NOT NULL, before REAL NOT NULL, after REAL NOT NULL, reason TEXT NOT NULL);"
	"CREATE INDEX steps_by_batch ON steps (batch);"
	"PRAGMA user_version = 3;";

_Static_assert(BATCH_MAX_COUNTERS == 12, "samples has a column for each");

void sqlite_prepare_schema(struct sql *sql)
{
	sql_exec(sql, "BEGIN IMMEDIATE");

	int64_t tables = sql_number(sql, sql_query(sql, "SELECT count(*) FROM sqlite_master", ""));
	int64_t application = sql_number(sql, sql_query(sql, "PRAGMA application_id", ""));
	int64_t version = sql_number(sql, sql_query(sql, "PRAGMA user_version", ""));

	if (tables == 0)
		sql_exec(sql, schema);
	else if (application != APPLICATION_ID)
		sql_fail(sql, -EINVAL, "it is another program's database; choose another --data");
	else if (version > VERSION)
		sql_fail(sql, -EPROTO, "a newer release wrote it; upgrade saccade-collector");
	if (tables == 0 || version < 2)
		sql_exec(sql, to_version_2);
	if (tables == 0 || version < 3)
		sql_exec(sql, to_version_3);
	sql_exec(sql, "COMMIT");
}
