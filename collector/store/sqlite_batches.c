/* The questions that are about whole batches. total() sums as a double, which cannot overflow. */
#include "collector/store/sqlite.h"

static sqlite3_stmt *begin(struct reader *r, struct store *store, const struct selection *sel,
			   const char *query)
{
	reader_begin(r, store, sel);
	return sql_query(r->sql, query, "ii", sel->since_ns, sel->until_ns);
}

struct batch_memory sqlite_memory(sqlite3_stmt *row, int first)
{
	return (struct batch_memory){ (uint64_t)sqlite3_column_int64(row, first),
				      (uint64_t)sqlite3_column_int64(row, first + 1),
				      (uint64_t)sqlite3_column_int64(row, first + 2),
				      (uint64_t)sqlite3_column_int64(row, first + 3) };
}

/* Gaps are counted from `first`, which is past all that retention has removed. */
int sqlite_runs(struct store *store, const struct selection *sel, run_fn *fn, void *ctx,
		struct error *err)
{
	static const char query[] = WITH_CHOSEN
		", spans AS (SELECT run, count(*) AS batches, max(min(sequence),"
		"    ifnull((SELECT expired + 1 FROM runs WHERE run = chosen.run), 0)) AS first,"
		"  max(sequence) AS last, min(start_ns) AS start_ns, max(end_ns) AS end_ns,"
		"  total(samples) AS samples, total(wire_bytes) AS wire_bytes,"
		"  total(overhead_ns) AS overhead_ns,"
		"  total(1.0 * (end_ns - start_ns) * cpus) AS capacity_ns FROM chosen GROUP BY run) "
		"SELECT host, engine, agent_version, label_set, rate, effective_rate, probe_ns,"
		"  window_ns, config_version, cpus, r.start_ns, r.end_ns, r.batches,"
		"  max(last - first + 1, 0) - (SELECT count(*) FROM batches"
		"    WHERE run = r.run AND sequence BETWEEN first AND last),"
		"  batches_dropped, r.samples, r.wire_bytes, r.overhead_ns, capacity_ns,"
		"  postmarked, event_rate, budget_cores, shed,"
		"  resident_bytes, peak_bytes, bpf_bytes, limit_bytes "
		"FROM spans r JOIN batches b ON b.run = r.run AND b.sequence = r.last ORDER BY r.end_ns";
	struct reader r;

	for (sqlite3_stmt *q = begin(&r, store, sel, query); sql_row(r.sql, q);) {
		json_auto_t *shed = reader_json(&r, sql_text(q, 22));
		struct run run = {
			.host = sql_text(q, 0),
			.engine = sql_text(q, 1),
			.agent_version = sql_text(q, 2),
			.labels = reader_labels(&r, sqlite3_column_int64(q, 3)),
			.rate = sqlite3_column_double(q, 4),
			.effective_rate = sqlite3_column_double(q, 5),
			.probe_ns = sqlite3_column_double(q, 6),
			.window_ns = sqlite3_column_int64(q, 7),
			.config_version = sqlite3_column_int64(q, 8),
			.cpus = sqlite3_column_int64(q, 9),
			.start_ns = sqlite3_column_int64(q, 10),
			.end_ns = sqlite3_column_int64(q, 11),
			.batches = sqlite3_column_int64(q, 12),
			.gaps = sqlite3_column_int64(q, 13),
			.batches_dropped = sqlite3_column_int64(q, 14),
			.samples = sqlite3_column_double(q, 15),
			.wire_bytes = sqlite3_column_double(q, 16),
			.overhead_ns = sqlite3_column_double(q, 17),
			.capacity_ns = sqlite3_column_double(q, 18),
			.postmarked = sqlite3_column_int(q, 19),
			.event_rate = sqlite3_column_double(q, 20),
			.budget_cores = sqlite3_column_double(q, 21),
			.shed = shed,
			.memory = sqlite_memory(q, 23),
		};

		fn(ctx, &run);
	}
	return reader_end(&r, err);
}

int sqlite_losses(struct store *store, const struct selection *sel, loss_fn *fn, void *ctx,
		  struct error *err)
{
	static const char query[] =
		"SELECT reason, max(o.samples), total(count) FROM losses o INDEXED BY losses_by_end"
		"  CROSS JOIN batches b ON b.id = o.batch "
		"WHERE " NEAR("o.end_ns") " AND " IS_CHOSEN "GROUP BY 1 ORDER BY 1";
	struct reader r;

	for (sqlite3_stmt *q = begin(&r, store, sel, query); sql_row(r.sql, q);)
		fn(ctx, &(struct loss_sum){ sql_text(q, 0), sqlite3_column_int(q, 1),
					    sqlite3_column_double(q, 2) });
	return reader_end(&r, err);
}

int sqlite_label_sets(struct store *store, const struct selection *sel, label_set_fn *fn, void *ctx,
		      struct error *err)
{
	static const char query[] = WITH_CHOSEN "SELECT DISTINCT l.label_set FROM chosen "
						"CROSS JOIN batch_labels l ON batch = chosen.id";
	struct reader r;

	for (sqlite3_stmt *q = begin(&r, store, sel, query); sql_row(r.sql, q);) {
		int64_t id = sqlite3_column_int64(q, 0);
		json_auto_t *labels = reader_selects(&r, id) ? reader_load_labels(&r, id) : NULL;

		if (labels && !fn(ctx, labels))
			break;
	}
	return reader_end(&r, err);
}

int sqlite_modules(struct store *store, module_fn *fn, void *ctx, struct error *err)
{
	struct reader r;

	reader_begin(&r, store, NULL);

	sqlite3_stmt *q =
		sql_query(r.sql, "SELECT identity, name, kernel FROM modules ORDER BY id", "");
	while (sql_row(r.sql, q))
		fn(ctx, &(struct batch_module){ sql_text(q, 0), sql_text(q, 1),
						sqlite3_column_int(q, 2) });
	return reader_end(&r, err);
}
