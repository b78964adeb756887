/* What profiling cost, for each host and period. total() sums as a double, which cannot overflow.
 */
#include "collector/store/sqlite.h"

/* The first two columns of a sum. With ?3 at 0 the remainder is NULL, which reads as 0. */
#define SLOT "start_ns - start_ns % ?3, label_set"

struct scan {
	struct reader reader;
	const struct selection *selection;
	const struct bill_request *request;
};

static sqlite3_stmt *begin(struct scan *s, const char *query, int64_t third)
{
	return sql_query(s->reader.sql, query, "iii", s->selection->since_ns,
			 s->selection->until_ns, third);
}

static struct slot slot_of(struct scan *s, sqlite3_stmt *q)
{
	return (struct slot){ sqlite3_column_int64(q, 0),
			      reader_labels(&s->reader, sqlite3_column_int64(q, 1)) };
}

static void read_usage(struct scan *s)
{
	static const char query[] = WITH_CHOSEN
		", spans AS (SELECT *, 1.0 * (end_ns - start_ns) AS ns FROM chosen) "
		"SELECT " SLOT ", count(*), total(samples), total(wire_bytes), total(ns * cpus),"
		"  total((SELECT count(*) FROM steps WHERE batch = spans.id)),"
		"  total(ns * budget_cores), total(ns * (budget_cores > 0)),"
		"  total(ns * cpus * (budget_cores > 0)), total(ns * cpus * (resident_bytes > 0)),"
		"  max(resident_bytes), max(peak_bytes), max(bpf_bytes), max(limit_bytes) "
		"FROM spans GROUP BY 1, 2";

	for (sqlite3_stmt *q = begin(s, query, s->request->step_ns); sql_row(s->reader.sql, q);) {
		struct usage_sum sum = {
			.batches = sqlite3_column_double(q, 2),
			.samples = sqlite3_column_double(q, 3),
			.wire_bytes = sqlite3_column_double(q, 4),
			.capacity_ns = sqlite3_column_double(q, 5),
			.steps = sqlite3_column_double(q, 6),
			.budget_ns = sqlite3_column_double(q, 7),
			.budgeted_ns = sqlite3_column_double(q, 8),
			.budgeted_capacity_ns = sqlite3_column_double(q, 9),
			.capacity_with_memory_ns = sqlite3_column_double(q, 10),
			.memory = sqlite_memory(q, 11),
		};

		s->request->on_usage(s->request->ctx, slot_of(s, q), &sum);
	}
}

static void read_overhead(struct scan *s)
{
	static const char query[] = WITH_CHOSEN
		"SELECT " SLOT ", kind, stage, cpu, measured, total(count), total(time_ns) "
		"FROM chosen JOIN overhead ON batch = chosen.id GROUP BY 1, 2, 3, 4, 5, 6";

	for (sqlite3_stmt *q = begin(s, query, s->request->step_ns); sql_row(s->reader.sql, q);) {
		struct overhead_sum sum = { sql_text(q, 2),
					    sql_text(q, 3),
					    sqlite3_column_int(q, 4),
					    sqlite3_column_int(q, 5),
					    sqlite3_column_double(q, 6),
					    sqlite3_column_double(q, 7) };

		s->request->on_overhead(s->request->ctx, slot_of(s, q), &sum);
	}
}

static void read_losses(struct scan *s)
{
	static const char query[] = WITH_CHOSEN
		"SELECT " SLOT ", reason, l.samples, total(count) "
		"FROM chosen JOIN losses l ON batch = chosen.id GROUP BY 3, 4, 1, 2 ORDER BY 3";

	for (sqlite3_stmt *q = begin(s, query, s->request->step_ns); sql_row(s->reader.sql, q);)
		s->request->on_loss(s->request->ctx, slot_of(s, q),
				    &(struct loss_sum){ sql_text(q, 2), sqlite3_column_int(q, 3),
							sqlite3_column_double(q, 4) });
}

static void read_steps(struct scan *s)
{
	static const char query[] = WITH_CHOSEN
		"SELECT * FROM (SELECT time_ns, host, action, subject, before, after, reason,"
		"  steps.rowid AS arrival FROM chosen JOIN steps ON batch = chosen.id"
		"  ORDER BY time_ns DESC, arrival DESC LIMIT ?3) ORDER BY time_ns, arrival";

	for (sqlite3_stmt *q = begin(s, query, s->request->most_steps);
	     sql_row(s->reader.sql, q);) {
		struct host_step step = { sqlite3_column_int64(q, 0),
					  sql_text(q, 1),
					  sql_text(q, 2),
					  sql_text(q, 3),
					  sqlite3_column_double(q, 4),
					  sqlite3_column_double(q, 5),
					  sql_text(q, 6) };

		s->request->on_step(s->request->ctx, &step);
	}
}

int sqlite_bill(struct store *store, const struct selection *sel,
		const struct bill_request *request, struct error *err)
{
	struct scan s = { .selection = sel, .request = request };

	reader_begin(&s.reader, store, sel);
	read_usage(&s);
	read_overhead(&s);
	read_losses(&s);
	read_steps(&s);
	return reader_end(&s.reader, err);
}
