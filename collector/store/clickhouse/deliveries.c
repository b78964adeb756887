/* Which hosts are heard from, and which of their batches never came. */
#include "collector/store/clickhouse/engine.h"
#include "collector/store/clickhouse/presence.h"

/* A chosen batch whose predecessor was not found close by. */
struct suspect {
	uint64_t run;
	int64_t sequence, previous;
	struct run_gap gap;
};

struct report {
	uint64_t run;
	int64_t first, last, received_ns;
	struct drop_sum of;
};

struct inquiry {
	const struct selection *selection;
	GStringChunk *texts;
	GHashTable *labels;
	GHashTable *contacts; /* by host */
	GArray *suspects, *reports;
	struct vector runs, keys; /* that are of interest; the second of the batches before gaps */
	struct presence *presence;
	GTree *ranges;    /* struct report, by run and last; they never overlap */
	GHashTable *ends; /* by key */
};

/* A host is in two shards if some were added. */
static bool take_contact(void *inquiry, const struct field *row)
{
	struct inquiry *q = inquiry;
	const struct contact *had = g_hash_table_lookup(q->contacts, row[0].s);
	bool selected = !q->selection->matchers->len ||
			selection_matches(q->selection, ch_parsed(q->labels, row[6].s));
	struct contact c = { g_string_chunk_insert(q->texts, row[0].s),
			     row[1].i,
			     row[2].i,
			     row[3].i,
			     row[4].i,
			     row[5].i,
			     selected };

	if (!had || had->heard_ns < c.heard_ns)
		g_hash_table_insert(q->contacts, (void *)c.host, g_memdup2(&c, sizeof(c)));
	return true;
}

static bool take_run(void *inquiry, const struct field *row)
{
	return ch_take_number(&((struct inquiry *)inquiry)->runs, row);
}

static bool take_suspect(void *inquiry, const struct field *row)
{
	struct inquiry *q = inquiry;
	struct suspect s = { row[0].u, row[1].i,
			     .gap = { g_string_chunk_insert_const(q->texts, row[2].s), 0, row[3].i,
				      .postmarked = row[4].i } };

	g_array_append_val(q->suspects, s);
	return take_run(q, row);
}

static void read_leads(struct ch_session *s, void *inquiry)
{
	const struct selection *sel = ((struct inquiry *)inquiry)->selection;

	ch_select(s, "siiiiis", take_contact, inquiry,
		  "SELECT host, heard_ns, interval_ns, postmarked, skew_ns, waiting, labels"
		  " FROM contacts FINAL");
	if (sel->since_ns >= sel->until_ns)
		return;

	g_autofree char *chosen = ch_choose_batches(s, sel);

	ch_select(s, "i", take_run, inquiry,
		  "SELECT DISTINCT run FROM drops WHERE received_ns >= %" PRId64
		  " AND received_ns < %" PRId64,
		  sel->since_ns, sel->until_ns);
	ch_select(s, "iisii", take_suspect, inquiry,
		  "SELECT DISTINCT run, sequence, host, start_ns, postmarked FROM batches"
		  " WHERE %s AND sequence > 0 AND batch NOT IN (SELECT batch + 1 FROM batches"
		  " WHERE hour >= %" PRId64 " AND start_ns < %" PRId64 ")",
		  chosen, MAX(sel->since_ns - 10 * MINUTE, 0) / HOUR, sel->until_ns);
}

static bool take_report(void *inquiry, const struct field *row)
{
	struct inquiry *q = inquiry;
	struct report r = { row[0].u,
			    row[1].i,
			    row[2].i,
			    row[3].i,
			    { g_string_chunk_insert_const(q->texts, row[4].s),
			      g_string_chunk_insert_const(q->texts, row[5].s), row[6].i } };

	g_array_append_val(q->reports, r);
	return true;
}

static void read_runs(struct ch_session *s, void *inquiry)
{
	struct inquiry *q = inquiry;
	g_autofree char *runs = sql_numbers(&q->runs);

	presence_read(q->presence, s, &q->runs, "1", "1");
	ch_select(s, "iiiissi", take_report, q,
		  "SELECT run, first, last, received_ns, host, reason, postmarked FROM drops"
		  " WHERE run IN %s",
		  runs);
}

static bool take_end(void *inquiry, const struct field *row)
{
	g_hash_table_insert(((struct inquiry *)inquiry)->ends, GSIZE_TO_POINTER(row[0].u),
			    GSIZE_TO_POINTER(row[1].u));
	return true;
}

static void read_ends(struct ch_session *s, void *inquiry)
{
	struct inquiry *q = inquiry;
	g_autofree char *runs = sql_numbers(&q->runs), *keys = sql_numbers(&q->keys);

	ch_select(s, "ii", take_end, q,
		  "SELECT batch, end_ns FROM batches WHERE run IN %s AND batch IN %s", runs, keys);
}

static int by_receipt(const void *a, const void *b)
{
	return COMPARE(((const struct report *)a)->received_ns,
		       ((const struct report *)b)->received_ns);
}

static int by_run_then_last(const void *pa, const void *pb, void *unused)
{
	const struct report *a = pa, *b = pb;

	return a->run != b->run ? COMPARE(a->run, b->run) : COMPARE(a->last, b->last);
}

/* The run's first range that reaches this far; or NULL. */
static const struct report *range_from(const struct inquiry *q, uint64_t run, int64_t sequence)
{
	GTreeNode *at = g_tree_lower_bound(q->ranges, &(struct report){ run, .last = sequence });
	const struct report *r = at ? g_tree_node_key(at) : NULL;

	return r && r->run == run ? r : NULL;
}

/* A report may repeat or extend an earlier one, which stands. */
static void add_ranges(struct inquiry *q, const struct report *report)
{
	for (int64_t first = report->first; first <= report->last;) {
		const struct report *known = range_from(q, report->run, first);
		struct report fresh = *report;

		fresh.first = first;
		fresh.last = known ? MIN(known->first - 1, report->last) : report->last;
		if (fresh.first <= fresh.last)
			g_tree_insert(q->ranges, g_memdup2(&fresh, sizeof(fresh)), NULL);
		first = known ? known->last + 1 : INT64_MAX;
	}
}

/* An agent that missed the answer may give up a batch that is here. */
static void give_drops(const struct inquiry *q, const struct delivery_request *request)
{
	for (GTreeNode *at = g_tree_node_first(q->ranges); at; at = g_tree_node_next(at)) {
		const struct report *r = g_tree_node_key(at);
		struct drop_sum sum = r->of;

		sum.batches = r->last - r->first + 1 -
			      presence_count(q->presence, r->run, r->first, r->last);
		if (sum.batches && r->received_ns >= q->selection->since_ns &&
		    r->received_ns < q->selection->until_ns)
			request->on_drops(request->ctx, &sum);
	}
}

/* What retention has removed is no gap. */
static void measure_gap(struct inquiry *q, struct suspect *s)
{
	s->previous = MAX(presence_before(q->presence, s->run, s->sequence),
			  presence_last_expired(q->presence, s->run));
	s->gap.batches = s->sequence - s->previous - 1;
	if (s->gap.batches > 0 && s->previous >= 0)
		VECTOR_ADD(&q->keys, uint64_t, s->run + (uint64_t)s->previous);
	for (const struct report *r = range_from(q, s->run, s->previous + 1);
	     r && r->first < s->sequence; r = range_from(q, s->run, r->last + 1))
		s->gap.dropped +=
			MIN(r->last, s->sequence - 1) - MAX(r->first, s->previous + 1) + 1;
}

static int newest_first(const void *a, const void *b)
{
	return COMPARE(((const struct suspect *)b)->gap.until_ns,
		       ((const struct suspect *)a)->gap.until_ns);
}

static void give_all(const struct inquiry *q, const struct delivery_request *request)
{
	GHashTableIter it;
	void *contact;

	for (g_hash_table_iter_init(&it, q->contacts); g_hash_table_iter_next(&it, NULL, &contact);)
		request->on_contact(request->ctx, contact);
	give_drops(q, request);
	g_array_sort(q->suspects, newest_first);
	ARRAY_EACH(struct suspect, s, q->suspects) {
		s->gap.since_ns = (int64_t)GPOINTER_TO_SIZE(
			g_hash_table_lookup(q->ends, GSIZE_TO_POINTER(s->run + s->previous)));
		if (s->gap.batches > 0)
			request->on_gap(request->ctx, &s->gap);
	}
}

int ch_deliveries(struct store *base, const struct selection *sel,
		  const struct delivery_request *request, struct error *err)
{
	struct ch_store *store = (struct ch_store *)base;
	g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
	g_autoptr(GHashTable) labels = ch_texts_new(), ends = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) contacts =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	g_autoptr(GArray) suspects = ARRAY_OF(struct suspect), reports = ARRAY_OF(struct report);
	g_autoptr(Presence) presence = presence_new();
	g_autoptr(GTree) ranges = g_tree_new_full(by_run_then_last, NULL, g_free, NULL);
	struct inquiry q = {
		sel, texts, labels, contacts, suspects, reports, .presence = presence, ranges, ends
	};
	int rc = ch_query(store, read_leads, &q, err);

	if (rc == 0 && q.runs.len)
		rc = ch_query(store, read_runs, &q, err);
	g_array_sort(reports, by_receipt);
	ARRAY_EACH(const struct report, r, reports)
		add_ranges(&q, r);
	ARRAY_EACH(struct suspect, s, suspects)
		measure_gap(&q, s);
	if (rc == 0 && q.keys.len)
		rc = ch_query(store, read_ends, &q, err);
	if (rc == 0)
		give_all(&q, request);
	vector_clear(&q.runs);
	vector_clear(&q.keys);
	return rc;
}
