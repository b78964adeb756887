/* Which hosts are heard from, and which of their batches never came. */
#include "collector/store/sqlite.h"

static void read_contacts(struct reader *r, const struct delivery_request *request)
{
	static const char query[] =
		"SELECT host, heard_ns, interval_ns, postmarked, skew_ns, waiting, label_set "
		"FROM hosts";

	for (sqlite3_stmt *q = sql_query(r->sql, query, ""); sql_row(r->sql, q);)
		request->on_contact(
			request->ctx,
			&(struct contact){ sql_text(q, 0), sqlite3_column_int64(q, 1),
					   sqlite3_column_int64(q, 2), sqlite3_column_int(q, 3),
					   sqlite3_column_int64(q, 4), sqlite3_column_int64(q, 5),
					   reader_selects(r, sqlite3_column_int64(q, 6)) });
}

/* An agent that missed the answer may give up a batch that is here. */
static void read_drops(struct reader *r, const struct delivery_request *request)
{
	static const char query[] =
		"SELECT host, reason, postmarked, total(last - first + 1 - expired - (SELECT count(*)"
		"  FROM batches WHERE run = d.run AND sequence BETWEEN first AND last)) AS lost "
		"FROM drops d WHERE received_ns >= ? AND received_ns < ? "
		"GROUP BY 1, 2, 3 HAVING lost > 0";
	const struct selection *sel = r->selection;

	for (sqlite3_stmt *q = sql_query(r->sql, query, "ii", sel->since_ns, sel->until_ns);
	     sql_row(r->sql, q);)
		request->on_drops(request->ctx, &(struct drop_sum){ sql_text(q, 0), sql_text(q, 1),
								    sqlite3_column_int(q, 2),
								    sqlite3_column_int64(q, 3) });
}

/* What retention has removed is no gap: `runs` has the highest sequence of it. */
static void read_gaps(struct reader *r, const struct delivery_request *request)
{
	static const char query[] = WITH_CHOSEN
		", ends AS MATERIALIZED (SELECT host, run, sequence, start_ns, postmarked, max("
		"    ifnull((SELECT max(sequence) FROM batches"
		"      WHERE run = c.run AND sequence < c.sequence), -1),"
		"    ifnull((SELECT expired FROM runs WHERE run = c.run), -1)) AS previous"
		"  FROM chosen c WHERE sequence > 0 AND NOT EXISTS"
		"    (SELECT 1 FROM batches WHERE run = c.run AND sequence = c.sequence - 1)) "
		"SELECT host, (SELECT end_ns FROM batches WHERE run = e.run AND sequence = previous),"
		"  start_ns, sequence - previous - 1,"
		"  (SELECT total(min(last, sequence - 1) - max(first, previous + 1) + 1) FROM drops"
		"    WHERE run = e.run AND last > previous AND first < sequence), postmarked "
		"FROM ends e WHERE sequence - previous > 1 ORDER BY start_ns DESC";
	const struct selection *sel = r->selection;

	for (sqlite3_stmt *q = sql_query(r->sql, query, "ii", sel->since_ns, sel->until_ns);
	     sql_row(r->sql, q);)
		request->on_gap(
			request->ctx,
			&(struct run_gap){ sql_text(q, 0), sqlite3_column_int64(q, 1),
					   sqlite3_column_int64(q, 2), sqlite3_column_int64(q, 3),
					   sqlite3_column_int64(q, 4), sqlite3_column_int(q, 5) });
}

int sqlite_deliveries(struct store *store, const struct selection *sel,
		      const struct delivery_request *request, struct error *err)
{
	struct reader r;

	reader_begin(&r, store, sel);
	read_contacts(&r, request);
	read_drops(&r, request);
	read_gaps(&r, request);
	return reader_end(&r, err);
}
