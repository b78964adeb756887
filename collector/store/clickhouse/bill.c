/* What profiling cost, for each host and period. */
#include "collector/store/clickhouse/engine.h"

/* One statement gives all three, since only that is one snapshot. */
enum item {
	ITEM_USAGE,
	ITEM_OVERHEAD,
	ITEM_LOSS,
};

/* Each array has an item for the usage, then those of the overhead, then those of the losses. */
/* clang-format off */
#define FOR_EACH(array, value) "arrayMap(x -> " value ", `" array ".count`)"
#define JOINED(usage, overhead, losses, name) \
	"arrayConcat([" usage "], " overhead ", " losses ") AS " name
#define ZERO "toInt64(0)"
#define ITEMS \
	JOINED(ZERO, FOR_EACH("overhead", "toInt64(1)"), FOR_EACH("losses", "toInt64(2)"), "sorts,") \
	JOINED("''", "`overhead.kind`", "`losses.reason`", "kinds,") \
	JOINED("''", "`overhead.stage`", FOR_EACH("losses", "''"), "stages,") \
	JOINED(ZERO, "`overhead.cpu`", FOR_EACH("losses", ZERO), "on_cpus,") \
	JOINED(ZERO, "`overhead.measured`", "`losses.samples`", "flags,") \
	JOINED(ZERO, "`overhead.count`", "`losses.count`", "counts,") \
	JOINED(ZERO, "`overhead.time_ns`", FOR_EACH("losses", ZERO), "times")
/* clang-format on */

struct arrived_step {
	struct host_step step;
	int64_t received_ns, index;
};

struct billing {
	const struct selection *selection;
	const struct bill_request *request;
	GHashTable *labels;
	GStringChunk *texts;
	GArray *steps; /* struct arrived_step */
};

static bool take_item(void *billing, const struct field *row)
{
	const struct billing *b = billing;
	const struct bill_request *r = b->request;
	struct slot slot = { row[1].i, ch_parsed(b->labels, row[2].s) };
	const struct field *of = row + 9;

	if (row[0].i == ITEM_OVERHEAD)
		r->on_overhead(r->ctx, slot,
			       &(struct overhead_sum){ row[3].s, row[4].s, (int)row[5].i, row[6].i,
						       row[7].d, row[8].d });
	else if (row[0].i == ITEM_LOSS)
		r->on_loss(r->ctx, slot, &(struct loss_sum){ row[3].s, row[6].i, row[7].d });
	else
		r->on_usage(r->ctx, slot,
			    &(struct usage_sum){ of[0].d,
						 of[1].d,
						 of[2].d,
						 of[3].d,
						 of[4].d,
						 of[5].d,
						 of[6].d,
						 of[7].d,
						 of[8].d,
						 { of[9].u, of[10].u, of[11].u, of[12].u } });
	return true;
}

static void read_items(struct ch_session *s, struct billing *b, const char *chosen)
{
	int64_t step_ns = b->request->step_ns ? b->request->step_ns : INT64_MAX;

	ch_select(s, "iisssiidddddddddddiiii", take_item, b,
		  "SELECT sort, step, labels, kind, stage, cpu, flag,"
		  " sum(toFloat64(one_count)), sum(toFloat64(one_time)),"
		  " toFloat64(count()), sum(toFloat64(samples)), sum(toFloat64(wire_bytes)),"
		  " sum(ns * cpus), toFloat64(sum(n_steps)), sum(ns * budget_cores),"
		  " sum(ns * (budget_cores > 0)), sum(ns * cpus * (budget_cores > 0)),"
		  " sum(ns * cpus * (resident_bytes > 0)),"
		  " max(resident_bytes), max(peak_bytes), max(bpf_bytes), max(limit_bytes) FROM"
		  " (SELECT start_ns - start_ns %% toInt64(%" PRId64 ") AS step, labels, samples,"
		  " wire_bytes, toFloat64(end_ns - start_ns) AS ns, cpus, "
		  " length(`steps.time_ns`) AS n_steps,"
		  " budget_cores, resident_bytes, peak_bytes, bpf_bytes, limit_bytes,"
		  " " ITEMS " FROM batches FINAL WHERE %s)"
		  " ARRAY JOIN sorts AS sort, kinds AS kind, stages AS stage, on_cpus AS cpu,"
		  " flags AS flag, counts AS one_count, times AS one_time"
		  " GROUP BY sort, step, labels, kind, stage, cpu, flag"
		  " ORDER BY sort, kind, stage, cpu, flag, step, labels",
		  step_ns, chosen);
}

static bool take_step(void *billing, const struct field *row)
{
	struct billing *b = billing;
	struct arrived_step s = {
		{ row[0].i, g_string_chunk_insert(b->texts, row[1].s),
		  g_string_chunk_insert(b->texts, row[2].s),
		  g_string_chunk_insert(b->texts, row[3].s), row[4].d, row[5].d,
		  g_string_chunk_insert(b->texts, row[6].s) },
		row[7].i,
		row[8].i,
	};

	g_array_append_val(b->steps, s);
	return true;
}

static void read_bill(struct ch_session *s, void *billing)
{
	struct billing *b = billing;
	g_autofree char *chosen = ch_choose_batches(s, b->selection);

	read_items(s, b, chosen);
	ch_select(
		s, "isssddsii", take_step, b,
		"SELECT time_ns, host, action, subject, before, after, reason, received_ns,"
		" toInt64(number) AS place FROM (SELECT batch, host, received_ns,"
		" `steps.time_ns` AS times, `steps.action` AS actions, `steps.subject` AS subjects,"
		" `steps.before` AS befores, `steps.after` AS afters, `steps.reason` AS reasons"
		" FROM batches WHERE notEmpty(times) AND %s LIMIT 1 BY batch)"
		" ARRAY JOIN times AS time_ns, actions AS action, subjects AS subject,"
		" befores AS before, afters AS after, reasons AS reason,"
		" arrayEnumerate(times) AS number"
		" ORDER BY time_ns DESC, received_ns DESC, place DESC LIMIT %" PRId64,
		chosen, b->request->most_steps);
}

static int by_time(const void *pa, const void *pb)
{
	const struct arrived_step *a = pa, *b = pb;

	if (a->step.time_ns != b->step.time_ns)
		return COMPARE(a->step.time_ns, b->step.time_ns);
	return a->received_ns != b->received_ns ? COMPARE(a->received_ns, b->received_ns)
						: COMPARE(a->index, b->index);
}

int ch_bill(struct store *store, const struct selection *sel, const struct bill_request *request,
	    struct error *err)
{
	g_autoptr(GHashTable) labels = ch_texts_new();
	g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
	g_autoptr(GArray) steps = ARRAY_OF(struct arrived_step);
	int rc = ch_query((struct ch_store *)store, read_bill,
			  &(struct billing){ sel, request, labels, texts, steps }, err);

	g_array_sort(steps, by_time);
	for (int64_t i = MAX(steps->len - request->most_steps, 0); rc == 0 && i < steps->len; i++)
		request->on_step(request->ctx, &ARRAY_AT(steps, struct arrived_step, i)->step);
	return rc;
}
