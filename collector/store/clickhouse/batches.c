/* Which batches a selection covers, and their runs, losses and labels. */
#include "base/text.h"
#include "collector/store/clickhouse/engine.h"
#include "collector/store/clickhouse/labels.h"
#include "collector/store/clickhouse/presence.h"
#include "collector/store/clickhouse/turns.h"

GHashTable *ch_texts_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)json_decref);
}

json_t *ch_parsed(GHashTable *texts, const char *text)
{
	json_t *json = g_hash_table_lookup(texts, text);

	if (!json) {
		json = json_loads(text, 0, NULL);
		g_hash_table_insert(texts, g_strdup(text), json = json ? json : json_object());
	}
	return json;
}

static char *in_time(const struct selection *sel)
{
	return g_strdup_printf("hour >= %" PRId64 " AND end_ns > %" PRId64
			       " AND start_ns < %" PRId64,
			       MAX(sel->since_ns, 0) / HOUR, sel->since_ns, sel->until_ns);
}

/* "slices WHERE .." for those of the batches in the selection's time that have its labels. */
static char *selected_slices(struct ch_session *s, const struct selection *sel, const char *time)
{
	int64_t extent[2];

	ch_integers(s, extent, 2, "SELECT min(start_ns), max(end_ns) FROM batches WHERE %s", time);

	g_autofree char *stretch = turns_stretch(extent[0], extent[1] + 1);
	g_autofree char *source = g_strdup_printf("slices WHERE %s", stretch);
	g_autofree char *selected = labels_select(s, sel, source);

	return g_strdup_printf("%s AND %s", source, selected);
}

static bool is_by_host_and_service(const struct selection *sel)
{
	ARRAY_EACH(const struct label_test, test, sel->matchers) {
		if (strcmp(test->name, "host") != 0 && strcmp(test->name, "service") != 0)
			return false;
	}
	return true;
}

/* A batch's row names its host and its services, so the usual selections need no slices. */
char *ch_choose_batches(struct ch_session *s, const struct selection *sel)
{
	g_autofree char *time = in_time(sel);

	if (!is_by_host_and_service(sel)) {
		g_autofree char *slices = selected_slices(s, sel, time);

		return g_strdup_printf("%s AND batch IN (SELECT batch FROM %s)", time, slices);
	}

	GString *all = g_string_new(time);
	g_autoptr(GString) of_service = g_string_new(NULL);

	ARRAY_EACH(const struct label_test, test, sel->matchers) {
		bool is_host = strcmp(test->name, "host") == 0;
		g_autofree char *values =
			g_strdup_printf("SELECT DISTINCT %s FROM batches WHERE %s",
					is_host ? "host" : "arrayJoin(services)", time);
		g_autofree char *one = labels_test(s, test, is_host ? "host" : "one", values);

		g_string_append_printf(is_host ? all : of_service, " AND %s", one);
	}
	if (of_service->len)
		g_string_append_printf(all,
				       " AND batch IN (SELECT batch FROM batches"
				       " ARRAY JOIN services AS one WHERE %s%s)",
				       time, of_service->str);
	return g_string_free(all, FALSE);
}

struct span {
	struct run run;
	uint64_t id;
	int64_t first, last; /* sequences */
};

struct spans {
	const struct selection *selection;
	GHashTable *by_id, *parsed;
	GStringChunk *texts;
	struct vector broken; /* the ids of those that lack some batches */
	struct presence *presence;
};

#define LAST(column) ", argMax(" #column ", sequence)"
#define SPAN_FIELDS                                                                                \
	"iiiiiidddd"                                                                               \
	"sssssddddd"                                                                               \
	"iiiiiiiii"
/* clang-format off */
#define SPAN_COLUMNS                                                                               \
	"run, min(sequence), max(sequence), count(), min(start_ns), max(end_ns),"                  \
	" sum(toFloat64(samples)), sum(toFloat64(wire_bytes)), sum(overhead_ns),"                  \
	" sum(toFloat64(end_ns - start_ns) * cpus)"                                                \
	LAST(host) LAST(engine) LAST(agent_version) LAST(labels) LAST(shed)                        \
	LAST(rate) LAST(effective_rate) LAST(event_rate) LAST(probe_ns) LAST(budget_cores)         \
	LAST(window_ns) LAST(config_version) LAST(cpus) LAST(batches_dropped) LAST(postmarked)     \
	LAST(resident_bytes) LAST(peak_bytes) LAST(bpf_bytes) LAST(limit_bytes)
/* clang-format on */

static void take_settings(struct spans *all, struct run *run, const struct field *row)
{
	run->host = g_string_chunk_insert(all->texts, row[0].s);
	run->engine = g_string_chunk_insert_const(all->texts, row[1].s);
	run->agent_version = g_string_chunk_insert_const(all->texts, row[2].s);
	run->labels = ch_parsed(all->parsed, row[3].s);
	run->shed = ch_parsed(all->parsed, row[4].s);
	run->rate = row[5].d;
	run->effective_rate = row[6].d;
	run->event_rate = row[7].d;
	run->probe_ns = row[8].d;
	run->budget_cores = row[9].d;
	run->window_ns = row[10].i;
	run->config_version = row[11].i;
	run->cpus = row[12].i;
	run->batches_dropped = row[13].i;
	run->postmarked = row[14].i;
	run->memory = (struct batch_memory){ row[15].u, row[16].u, row[17].u, row[18].u };
}

/* A run is in two shards if some were added meanwhile. */
static bool take_span(void *spans, const struct field *row)
{
	struct spans *all = spans;
	struct span *s = g_hash_table_lookup(all->by_id, GSIZE_TO_POINTER(row[0].u));

	if (!s) {
		s = g_new(struct span, 1);
		*s = (struct span){ { .start_ns = INT64_MAX }, row[0].u, INT64_MAX, -1 };
		g_hash_table_insert(all->by_id, GSIZE_TO_POINTER(s->id), s);
	}
	if (row[2].i > s->last)
		take_settings(all, &s->run, row + 10);
	s->first = MIN(s->first, row[1].i);
	s->last = MAX(s->last, row[2].i);
	s->run.batches += row[3].i;
	s->run.start_ns = MIN(s->run.start_ns, row[4].i);
	s->run.end_ns = MAX(s->run.end_ns, row[5].i);
	s->run.samples += row[6].d;
	s->run.wire_bytes += row[7].d;
	s->run.overhead_ns += row[8].d;
	s->run.capacity_ns += row[9].d;
	return true;
}

static void read_spans(struct ch_session *s, void *spans)
{
	g_autofree char *chosen = ch_choose_batches(s, ((struct spans *)spans)->selection);

	ch_select(s, SPAN_FIELDS, take_span, spans,
		  "SELECT " SPAN_COLUMNS " FROM batches FINAL WHERE %s GROUP BY run", chosen);
}

static void read_broken(struct ch_session *s, void *spans)
{
	struct spans *all = spans;

	presence_read(all->presence, s, &all->broken, "1", "1");
}

static bool is_broken(const struct span *s)
{
	return s->run.batches < s->last - s->first + 1;
}

static int by_end(const void *pa, const void *pb)
{
	const struct span *a = pa, *b = pb;

	return a->run.end_ns != b->run.end_ns ? COMPARE(a->run.end_ns, b->run.end_ns)
					      : strcmp(a->run.host, b->run.host);
}

/* Gaps are counted from past all that retention has removed. */
int ch_runs(struct store *store, const struct selection *sel, run_fn *fn, void *ctx,
	    struct error *err)
{
	g_autoptr(GHashTable) by_id = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GHashTable) parsed = ch_texts_new();
	g_autoptr(GStringChunk) texts = g_string_chunk_new(4096);
	g_autoptr(Presence) presence = presence_new();
	struct spans all = { sel, by_id, parsed, texts, .presence = presence };
	int rc = ch_query((struct ch_store *)store, read_spans, &all, err);
	g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(by_id), by_end);

	for (const GList *at = sorted; at; at = at->next)
		if (is_broken(at->data))
			VECTOR_ADD(&all.broken, uint64_t, ((struct span *)at->data)->id);
	if (rc == 0 && all.broken.len)
		rc = ch_query((struct ch_store *)store, read_broken, &all, err);
	for (const GList *at = sorted; rc == 0 && at; at = at->next) {
		struct span *s = at->data;
		int64_t first = MAX(s->first, presence_last_expired(presence, s->id) + 1);

		if (is_broken(s) && first <= s->last)
			s->run.gaps = s->last - first + 1 -
				      presence_count(presence, s->id, first, s->last);
		fn(ctx, &s->run);
	}
	vector_clear(&all.broken);
	return rc;
}

struct losses {
	const struct selection *selection;
	GTree *by_reason;
};

static bool take_loss(void *losses, const struct field *row)
{
	GTree *by_reason = ((struct losses *)losses)->by_reason;
	struct loss_sum *sum = g_tree_lookup(by_reason, row[0].s);

	if (!sum) {
		sum = g_new0(struct loss_sum, 1);
		sum->reason = g_strdup(row[0].s);
		g_tree_insert(by_reason, (void *)sum->reason, sum);
	}
	sum->samples |= row[1].i;
	sum->count += row[2].d;
	return true;
}

/* Few batches have any, so it is cheaper to leave out their copies than those of all. */
static void read_losses(struct ch_session *s, void *losses)
{
	g_autofree char *chosen = ch_choose_batches(s, ((struct losses *)losses)->selection);

	ch_select(
		s, "sid", take_loss, losses,
		"SELECT reason, max(of_samples), sum(toFloat64(lost)) FROM"
		" (SELECT DISTINCT batch, `losses.reason` AS reasons, `losses.samples` AS flags,"
		" `losses.count` AS counts FROM batches WHERE notEmpty(counts) AND %s)"
		" ARRAY JOIN reasons AS reason, flags AS of_samples, counts AS lost GROUP BY reason",
		chosen);
}

int ch_losses(struct store *store, const struct selection *sel, loss_fn *fn, void *ctx,
	      struct error *err)
{
	g_autoptr(GTree) by_reason = g_tree_new_full(text_key_order, NULL, g_free, g_free);
	int rc = ch_query((struct ch_store *)store, read_losses, &(struct losses){ sel, by_reason },
			  err);

	for (GTreeNode *at = g_tree_node_first(by_reason); rc == 0 && at; at = g_tree_node_next(at))
		fn(ctx, g_tree_node_value(at));
	return rc;
}

struct listing {
	const struct selection *selection;
	label_set_fn *fn;
	void *ctx;
	bool has_enough;
};

static bool take_label_set(void *listing, const struct field *row)
{
	struct listing *l = listing;
	json_auto_t *labels = json_object();

	for (int c = 0; c < LABEL_COLUMNS; c++)
		labels_unpack(row[c].s, labels);
	l->has_enough = l->has_enough || !l->fn(l->ctx, labels);
	return !l->has_enough;
}

static void read_label_sets(struct ch_session *s, void *listing)
{
	const struct selection *sel = ((struct listing *)listing)->selection;
	g_autofree char *time = in_time(sel), *slices = selected_slices(s, sel, time);

	ch_select(s, "sss", take_label_set, listing,
		  "SELECT DISTINCT service_labels, host_labels, task_labels FROM %s"
		  " AND batch IN (SELECT batch FROM batches WHERE %s)",
		  slices, time);
}

int ch_label_sets(struct store *store, const struct selection *sel, label_set_fn *fn, void *ctx,
		  struct error *err)
{
	return ch_query((struct ch_store *)store, read_label_sets,
			&(struct listing){ sel, fn, ctx }, err);
}
