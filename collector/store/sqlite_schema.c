#include "collector/store/sqlite.h"

#define APPLICATION_ID 1396786019 /* "SACc" */
#define VERSION 4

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

/*
 * A batch's samples, event samples and frames become one row of blocks. kept_ns is the time by
 * the clock of the books, `used` an hour of it, and `pending` marks what is in no roll-up above.
 */
static const char to_version_4[] =
	"CREATE TABLE books (clock_ns INT, longest_ns INT, hour_bytes INT, unrolled INT,"
	"  expired INT, detail_since_ns INT, upgraded INT);"
	"INSERT INTO books SELECT 0, ifnull(max(end_ns - start_ns), 0), 0, count(*), 0, 0,"
	"  count(*) > 0 FROM batches;"
	"CREATE TABLE blocks (batch INTEGER PRIMARY KEY, samples BLOB NOT NULL,"
	"  stacks BLOB NOT NULL);"
	/* As batch_labels, without the labels of tasks, and so far fewer. */
	"CREATE TABLE batch_services (batch INT, label_set INT, PRIMARY KEY (batch, label_set))"
	"  WITHOUT ROWID;"
	"ALTER TABLE batches ADD COLUMN kept_ns INT NOT NULL DEFAULT 0;"
	"ALTER TABLE batches ADD COLUMN pending INT NOT NULL DEFAULT 1;"
	"ALTER TABLE batches ADD COLUMN postmarked INT NOT NULL DEFAULT 0;"
	"ALTER TABLE batches ADD COLUMN overhead_ns REAL NOT NULL DEFAULT 0;"
	"UPDATE batches SET overhead_ns ="
	"  (SELECT total(time_ns) FROM overhead WHERE batch = batches.id);"
	"CREATE INDEX pending_batches ON batches (start_ns, kept_ns) WHERE pending;"
	"ALTER TABLE losses ADD COLUMN end_ns INT NOT NULL DEFAULT 0;"
	"UPDATE losses SET end_ns = (SELECT end_ns FROM batches WHERE id = batch);"
	"CREATE INDEX losses_by_end ON losses (end_ns);"

	/* kept_ns is that of the oldest batch in it, and newest_ns that of the newest. */
	"CREATE TABLE rollups (id INTEGER PRIMARY KEY, shape INT NOT NULL, level INT NOT NULL,"
	"  period_ns INT NOT NULL, label_set INT NOT NULL, kept_ns INT NOT NULL,"
	"  newest_ns INT NOT NULL, pending INT NOT NULL, cells BLOB NOT NULL);"
	"CREATE INDEX rollups_by_period ON rollups (shape, level, period_ns, label_set);"
	"CREATE INDEX rollups_by_age ON rollups (level, kept_ns, newest_ns, pending);"
	"CREATE INDEX pending_rollups ON rollups (level, period_ns, shape, label_set, kept_ns,"
	"  newest_ns) WHERE pending;"

	"CREATE TABLE hosts (host TEXT PRIMARY KEY, label_set INT NOT NULL, kept_ns INT NOT NULL,"
	"  heard_ns INT NOT NULL, interval_ns INT NOT NULL, postmarked INT NOT NULL,"
	"  skew_ns INT NOT NULL, waiting INT NOT NULL) WITHOUT ROWID;"
	"INSERT INTO hosts SELECT host, label_set, 0, max(received_ns), end_ns - start_ns, 0, 0, 0"
	"  FROM batches GROUP BY host;"
	/* `expired` counts those of a range that did come, and have since been removed. */
	"CREATE TABLE drops (run BLOB, first INT NOT NULL, last INT, host TEXT NOT NULL,"
	"  reason TEXT NOT NULL, postmarked INT NOT NULL, received_ns INT NOT NULL,"
	"  kept_ns INT NOT NULL, expired INT NOT NULL, PRIMARY KEY (run, last)) WITHOUT ROWID;"
	/* Of removed batches: those that claim to end later than most, and each run's last. */
	"CREATE TABLE forgotten (run BLOB, sequence INT, end_ns INT NOT NULL,"
	"  PRIMARY KEY (run, sequence)) WITHOUT ROWID;"
	"CREATE INDEX forgotten_by_end ON forgotten (end_ns);"
	"CREATE TABLE runs (run BLOB PRIMARY KEY, expired INT NOT NULL, kept_ns INT NOT NULL)"
	"  WITHOUT ROWID;"

	"ALTER TABLE label_sets ADD COLUMN used INT NOT NULL DEFAULT 0;"
	"ALTER TABLE label_sets ADD COLUMN in_rollups INT NOT NULL DEFAULT 0;"
	"ALTER TABLE modules ADD COLUMN used INT NOT NULL DEFAULT 0;"
	"ALTER TABLE functions ADD COLUMN used INT NOT NULL DEFAULT 0;"
	"ALTER TABLE counter_sets ADD COLUMN used INT NOT NULL DEFAULT 0;";

static const char finish_version_4[] =
	"DROP TABLE samples; DROP TABLE events; DROP TABLE frames; DROP TABLE groups;"
	"ALTER TABLE batches DROP COLUMN first_sample; ALTER TABLE batches DROP COLUMN first_event;"
	"PRAGMA user_version = 4;";

void sqlite_prepare_schema(struct sql *sql)
{
	/* Only an empty file can be made one that shrinks. */
	if (sql_number(sql, sql_query(sql, "PRAGMA page_count", "")) == 0)
		sql_exec(sql, "PRAGMA auto_vacuum = INCREMENTAL");
	sql_exec(sql, "PRAGMA secure_delete = FAST; BEGIN IMMEDIATE");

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
	if (tables == 0 || version < 4) {
		sql_exec(sql, to_version_4);
		sqlite_pack_rows(sql);
		sql_exec(sql, finish_version_4);
	}
	sql_exec(sql, "COMMIT");
}
