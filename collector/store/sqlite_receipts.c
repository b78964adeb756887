/* Whether a batch is taken, and what its upload says of the host and of other batches. */
#include "collector/store/admission.h"
#include "collector/store/sqlite.h"
#include "collector/store/sqlite_ids.h"

/* A host that is past its quota keeps the labels that it had, or each refusal could add a set. */
static int64_t host_labels(struct sqlite_store *s, const struct batch *b)
{
	static const char query[] = "SELECT label_set FROM hosts WHERE host = ?";
	int64_t id = 0;

	if (spending_of(s->spent, batch_host(b))->label_sets > s->store.quota.label_sets)
		id = sql_number(s->writer, sql_query(s->writer, query, "s", batch_host(b)));
	return id ? id : ids_of_labels(s->ids, b->labels, b->labels).all;
}

static void note_host(struct sqlite_store *s, const struct arrival *a)
{
	const struct batch *b = a->batch;
	const struct postmark *p = a->receipt.postmark;

	/* One batch that was closed early says little about when the next is due. */
	sql_run(s->writer,
		"INSERT OR REPLACE INTO hosts VALUES (?1, ?2, ?3, ?4, max(?5, ifnull("
		"  (SELECT interval_ns * 3 / 4 FROM hosts WHERE host = ?1), 0)), ?6, ?7, ?8)",
		"siiiiiii", batch_host(b), host_labels(s, b), s->books.clock_ns,
		a->receipt.received_ns, b->duration_ns, (int64_t)(p->sent_unix_ns != 0),
		p->sent_unix_ns - a->receipt.received_ns, (int64_t)p->waiting);
}

/* A report may repeat or extend an earlier one, and the table's ranges never overlap. */
static void note_drop(struct sqlite_store *s, const struct arrival *a, const struct drop *d)
{
	static const char next_known[] =
		"SELECT first, last FROM drops WHERE run = ? AND last >= ? ORDER BY last LIMIT 1";

	for (int64_t first = (int64_t)d->first; first <= (int64_t)d->last;) {
		sqlite3_stmt *q =
			sql_query(s->writer, next_known, "bi", d->run_id, sizeof(d->run_id), first);
		bool found = sql_row(s->writer, q);
		int64_t known = found ? sqlite3_column_int64(q, 0) : INT64_MAX;
		int64_t after = found ? sqlite3_column_int64(q, 1) + 1 : INT64_MAX;

		sqlite3_reset(q);
		if (known > first)
			sql_run(s->writer, "INSERT INTO drops VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)",
				"biissiii", d->run_id, sizeof(d->run_id), first,
				MIN(known - 1, (int64_t)d->last), batch_host(a->batch), d->reason,
				(int64_t)(a->receipt.postmark->sent_unix_ns != 0),
				a->receipt.received_ns, s->books.clock_ns);
		first = after;
	}
}

int sqlite_admit(struct sqlite_store *s, const struct arrival *a, bool *duplicate,
		 struct error *err)
{
	static const char known[] =
		"SELECT 1 FROM batches WHERE run = ?1 AND sequence = ?2 UNION ALL "
		"SELECT 1 FROM forgotten WHERE run = ?1 AND sequence = ?2";
	const struct batch *b = a->batch;
	const struct postmark *p = a->receipt.postmark;
	struct drop refusal;

	*duplicate = sql_number(s->writer, sql_query(s->writer, known, "bi", b->run_id,
						     sizeof(b->run_id), b->sequence));
	/* A recording's store is its alone, and never loses anything. */
	if (!p)
		return 0;
	note_host(s, a);
	for (unsigned int i = 0; i < p->n_drops; i++)
		note_drop(s, a, &p->drops[i]);
	if (*duplicate)
		return 0;

	int rc = admission_check(b, s->books.status.detail_since_ns,
				 spending_of(s->spent, batch_host(b)), &s->store.quota, &refusal,
				 err);
	if (rc < 0)
		note_drop(s, a, &refusal);
	return rc;
}
