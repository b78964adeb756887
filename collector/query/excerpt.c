#include "collector/query/excerpt.h"

#include <math.h>

#include "base/array.h"
#include "base/clock.h"

/* A function needs some time on a host before its figures there say anything. */
#define LEAST_SPAN_NS (60 * SECOND)
#define MOST_HOSTS 64

struct source {
	char *host, *model;
	int64_t end_ns;
	double samples, samples_per_ns;
};

static void source_clear(void *source)
{
	g_free(((struct source *)source)->host);
	g_free(((struct source *)source)->model);
}

static void add_source(void *sources, const struct run *run)
{
	const char *model = json_string_value(json_object_get(run->labels, "cpu_model"));
	double samples = run->samples * (1 + (run->rate > 0 ? run->event_rate / run->rate : 0));
	struct source s = { g_strdup(run->host), g_strdup(model ? model : ""), run->end_ns, samples,
			    samples / (double)MAX(run->end_ns - run->start_ns, 1) };

	g_array_append_val(sources, s);
}

static int by_model_then_newest(const void *pa, const void *pb)
{
	const struct source *a = pa, *b = pb;
	int order = g_strcmp0(a->model, b->model);

	return order ? order : COMPARE(b->end_ns, a->end_ns);
}

static bool starts_model(const GArray *sources, const struct source *s)
{
	return s == (void *)sources->data || g_strcmp0(s->model, s[-1].model) != 0;
}

/* From first on, as many of its model's runs as leave each a fair span of time. */
static int choose(const struct source *first, const struct source *end, double most_samples,
		  struct excerpt *e, struct error *err)
{
	g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GString) hosts = g_string_new("host=~");
	double samples_per_ns = 0;

	for (const struct source *s = first; s < end && e->hosts < MOST_HOSTS; s++) {
		double span_ns = most_samples / (samples_per_ns + s->samples_per_ns);

		if (s > first &&
		    (g_strcmp0(s->model, first->model) != 0 || span_ns < LEAST_SPAN_NS ||
		     span_ns < (double)(first->end_ns - s->end_ns)))
			break;
		if (!g_hash_table_add(taken, s->host))
			continue;

		g_autofree char *pattern = g_regex_escape_string(s->host, -1);
		g_string_append_printf(hosts, "%s%s", e->hosts++ ? "|" : "", pattern);
		samples_per_ns += s->samples_per_ns;
	}
	e->selection.since_ns =
		(int64_t)fmax((double)e->selection.since_ns,
			      (double)first->end_ns - most_samples / samples_per_ns);
	selection_add_equal(&e->selection, "cpu_model", first->model);
	return selection_add(&e->selection, hosts->str, err);
}

int excerpts_choose(const struct question *q, double most_samples, GArray *excerpts,
		    struct error *err)
{
	g_autoptr(GArray) sources = ARRAY_OF(struct source);
	double samples = 0, models = 0;

	g_array_set_clear_func(sources, source_clear);
	g_array_set_clear_func(excerpts, (GDestroyNotify)selection_clear);

	int rc = q->store->ops->runs(q->store, q->selection, add_source, sources, err);
	g_array_sort(sources, by_model_then_newest);
	ARRAY_EACH(const struct source, s, sources) {
		samples += s->samples;
		models += starts_model(sources, s);
	}
	ARRAY_EACH(const struct source, s, sources) {
		struct excerpt e = { 0 };

		if (rc < 0 || samples <= most_samples || !starts_model(sources, s))
			continue;
		selection_copy(q->selection, &e.selection);
		rc = choose(s, ARRAY_AT(sources, struct source, sources->len),
			    most_samples / models, &e, err);
		g_array_append_val(excerpts, e);
	}
	return rc;
}
