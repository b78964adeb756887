#include "collector/query/diff/watch.h"

#include "base/array.h"
#include "base/clock.h"
#include "metrics/compare.h"

#define ENOUGH_SLICES 10

struct span {
	int64_t since_ns, until_ns;
	double density; /* the share of it whose batches came */
};

struct reading {
	struct watch *watch;
	const struct selection *selection;
};

static void add_run(void *reading, const struct run *run)
{
	const struct selection *sel = ((struct reading *)reading)->selection;
	struct watch *w = ((struct reading *)reading)->watch;
	double batch_ns = run->capacity_ns / (double)MAX(run->cpus * run->batches, 1);
	double length_ns = (double)(run->end_ns - run->start_ns);
	struct span span = { MAX(run->start_ns, sel->since_ns), MIN(run->end_ns, sel->until_ns),
			     1 - (double)run->gaps * batch_ns / length_ns };
	double *watched = g_hash_table_lookup(w->hosts, run->host);

	if (span.since_ns >= span.until_ns)
		return;
	/* Steps of the clock can make a span shorter than its batches. */
	span.density = fmax(span.density, fmin(1, (double)run->batches * batch_ns / length_ns));
	if (!watched)
		g_hash_table_insert(w->hosts, g_strdup(run->host), watched = g_new0(double, 1));
	*watched += span.density * (double)(span.until_ns - span.since_ns);
	w->host_ns += span.density * (double)(span.until_ns - span.since_ns);
	w->missing_batches += (double)run->gaps;
	g_array_append_val(w->spans, span);
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct span *)a)->since_ns, ((const struct span *)b)->since_ns);
}

/* Batches that never came shorten the time, so that they do not pass for idleness. */
static void measure(struct watch *w)
{
	double spans_ns = 0;

	g_array_sort(w->spans, by_start);
	w->since_ns = w->until_ns = ARRAY_AT(w->spans, struct span, 0)->since_ns;
	ARRAY_EACH(const struct span, s, w->spans) {
		w->wall_ns += (double)MAX(s->until_ns - MAX(s->since_ns, w->until_ns), 0);
		w->until_ns = MAX(w->until_ns, s->until_ns);
		spans_ns += (double)(s->until_ns - s->since_ns);
	}
	w->wall_ns *= w->host_ns / spans_ns;
}

int watch_read(const struct question *q, struct watch *w, struct error *err)
{
	const struct selection *sel = q->selection;
	int rc = 0;

	*w = (struct watch){ ARRAY_OF(struct span),
			     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
			     sel->since_ns, sel->until_ns };
	w->expired = sel->since_ns < q->store->ops->status(q->store).detail_since_ns;
	if (w->expired)
		g_array_append_vals(w->spans, &(struct span){ sel->since_ns, sel->until_ns, 1 }, 1);
	else
		rc = q->store->ops->runs(q->store, sel, add_run, &(struct reading){ w, sel }, err);
	if (w->host_ns > 0)
		measure(w);
	return rc;
}

void watch_clear(struct watch *w)
{
	g_clear_pointer(&w->spans, g_array_unref);
	g_clear_pointer(&w->hosts, g_hash_table_unref);
}

double watch_weight(const struct watch *w, const char *host)
{
	const double *watched = g_hash_table_lookup(w->hosts, host);

	return watched ? *watched / w->host_ns : 0;
}

guint slices_find(struct slices *s, int64_t time_ns)
{
	void *key = GSIZE_TO_POINTER(time_ns / s->step_ns);

	if (!g_hash_table_contains(s->numbers, key)) {
		g_array_append_vals(s->sizes, &(double){ 0 }, 1);
		g_hash_table_insert(s->numbers, key, GUINT_TO_POINTER(s->sizes->len));
	}
	return GPOINTER_TO_UINT(g_hash_table_lookup(s->numbers, key)) - 1;
}

static void slice(const struct watch *w, int64_t step_ns, struct slices *s)
{
	slices_clear(s);
	*s = (struct slices){ step_ns, g_hash_table_new(NULL, NULL), ARRAY_OF(double) };
	ARRAY_EACH(const struct span, span, w->spans) {
		for (int64_t from = span->since_ns, to; from < span->until_ns; from = to) {
			guint number = slices_find(s, from);

			to = from + MIN(step_ns - from % step_ns, span->until_ns - from);
			*ARRAY_AT(s->sizes, double, number) += span->density * (double)(to - from);
		}
	}
}

void slices_choose(const struct watch *w, struct slices *s)
{
	/* From a minute on, roll-ups can answer. */
	static const int64_t steps[] = {
		3650 * DAY,  1000 * DAY,  365 * DAY,   120 * DAY,  48 * DAY,   16 * DAY,
		6 * DAY,     2 * DAY,     DAY,         12 * HOUR,  6 * HOUR,   2 * HOUR,
		HOUR,        30 * MINUTE, 10 * MINUTE, 5 * MINUTE, 2 * MINUTE, MINUTE,
		30 * SECOND, 10 * SECOND, 5 * SECOND,  2 * SECOND, SECOND,     500 * MS,
		200 * MS,    100 * MS,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(steps) && !(w->expired && steps[i] < HOUR); i++) {
		slice(w, steps[i], s);
		if (effective_parts((double *)s->sizes->data, s->sizes->len) >= ENOUGH_SLICES)
			break;
	}
}

void slices_clear(struct slices *s)
{
	g_clear_pointer(&s->numbers, g_hash_table_unref);
	g_clear_pointer(&s->sizes, g_array_unref);
}
