/* Cores over time, for each value of a label, over the part of the range that has samples. */
#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "collector/query/answers.h"

#define USUAL_STEPS 60
/* Below a second, a step has few samples. */
#define FEW_STEPS 20
#define MOST_STEPS 2000
#define MOST_SERIES 100
#define NO_VALUE "" /* as a matcher sees a missing label */

const struct flag timeline_flags[] = {
	{ "by", 0, "LABEL", "a series for each value of this label (service)" },
	{ "step", 0, "TIME", "the length of a period; by default there are up to 60" },
	{ 0 },
};

struct series {
	char *name;
	double cpu_ns;
	double steps[]; /* CPU nanoseconds */
};

struct timeline {
	const char *label;
	int64_t since_ns, until_ns, step_ns;
	int64_t first_ns, last_ns; /* the starts of the outermost steps with samples */
	uint64_t samples;
	GHashTable *series; /* by name */
};

/* Round, and from a minute on a multiple of the periods that roll-ups have. */
static int64_t step_for(int64_t span_ns)
{
	static const int64_t ladder[] = {
		100 * MS,    200 * MS,    500 * MS, SECOND,     2 * SECOND, 5 * SECOND,
		10 * SECOND, 30 * SECOND, MINUTE,   2 * MINUTE, 5 * MINUTE, 10 * MINUTE,
		30 * MINUTE, HOUR,        3 * HOUR, 12 * HOUR,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(ladder); i++)
		if (span_ns <= ladder[i] * (ladder[i] < SECOND ? FEW_STEPS : USUAL_STEPS))
			return ladder[i];
	return (span_ns / USUAL_STEPS / DAY + 1) * DAY;
}

static int64_t place_of(const struct timeline *t, int64_t time_ns)
{
	return time_ns / t->step_ns - t->since_ns / t->step_ns;
}

static size_t steps_of(const struct timeline *t)
{
	return (size_t)place_of(t, t->until_ns - 1) + 1;
}

static void series_free(void *series)
{
	g_free(((struct series *)series)->name);
	g_free(series);
}

static void timeline_clear(struct timeline *t)
{
	g_clear_pointer(&t->series, g_hash_table_unref);
}
#define AUTO_TIMELINE __attribute__((cleanup(timeline_clear)))

static void add_cell(void *timeline, const struct cell *cell)
{
	struct timeline *t = timeline;
	const char *value = json_string_value(json_object_get(cell->labels, t->label));
	struct series *s = g_hash_table_lookup(t->series, value ? value : NO_VALUE);

	if (!cell->tally.samples)
		return;
	t->first_ns = t->samples ? MIN(t->first_ns, cell->time_ns) : cell->time_ns;
	t->last_ns = MAX(t->last_ns, cell->time_ns);
	t->samples += cell->tally.samples;
	if (!s && g_hash_table_size(t->series) * steps_of(t) > MAX_CELLS)
		return;
	if (!s) {
		s = g_malloc0(sizeof(*s) + steps_of(t) * sizeof(*s->steps));
		s->name = g_strdup(value ? value : NO_VALUE);
		g_hash_table_insert(t->series, s->name, s);
	}
	s->cpu_ns += cell->tally.cpu_ns;
	s->steps[place_of(t, cell->time_ns)] += cell->tally.cpu_ns;
}

/* t has its label, range and step. */
static int scan(const struct question *q, struct timeline *t, struct error *err)
{
	struct selection range = { t->since_ns, t->until_ns, q->selection->matchers };
	struct grouping by = { .labels = (const char *[]){ t->label, NULL },
			       .step_ns = t->step_ns };

	t->series = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, series_free);
	if (steps_of(t) > MOST_STEPS)
		return error_set(err, -E2BIG, "step: the limit is %d periods; take a longer one",
				 MOST_STEPS);

	int rc = q->store->ops->cells(q->store, &range, &by, add_cell, t, err);
	return rc == 0 && g_hash_table_size(t->series) * steps_of(t) > MAX_CELLS
		       ? error_set(err, -E2BIG, TOO_MANY_CELLS)
		       : rc;
}

static int64_t start_of(const struct timeline *t)
{
	return MAX(t->since_ns, t->first_ns);
}

static int64_t end_of(const struct timeline *t)
{
	return t->last_ns + MIN(t->step_ns, t->until_ns - t->last_ns);
}

/* Two minutes of data in an hour's range deserve steps of seconds, if retention has left them. */
static int narrow(const struct question *q, struct timeline *t, int64_t wanted_ns,
		  struct error *err)
{
	while (t->samples) {
		int64_t step_ns =
			wanted_ns ? wanted_ns : MIN(t->step_ns, step_for(end_of(t) - start_of(t)));
		AUTO_TIMELINE struct timeline finer = { t->label, start_of(t), end_of(t), step_ns };
		int rc = step_ns == t->step_ns ? 0 : scan(q, &finer, err);

		if (rc < 0 || finer.samples < t->samples)
			return rc;
		timeline_clear(t);
		*t = finer;
		finer.series = NULL;
	}
	return 0;
}

/* Where in its outermost steps the data starts and ends, since cores are averaged over that. */
static int find_span(const struct question *q, const struct timeline *t, int64_t span[2],
		     struct error *err)
{
	int64_t fine_ns = step_for(t->step_ns);
	AUTO_TIMELINE struct timeline head = { t->label, start_of(t),
					       t->first_ns +
						       MIN(t->step_ns, t->until_ns - t->first_ns),
					       fine_ns };
	AUTO_TIMELINE struct timeline tail = { t->label, MAX(t->since_ns, t->last_ns), end_of(t),
					       fine_ns };
	/* These read batches. Data in a long range's own outer steps most likely goes on beyond. */
	bool is_short = t->step_ns < MINUTE;
	int rc = is_short || head.since_ns > q->since_ns ? scan(q, &head, err) : 0;

	if (rc == 0 && (is_short || tail.until_ns < q->until_ns))
		rc = scan(q, &tail, err);
	span[0] = start_of(head.samples ? &head : t);
	span[1] = end_of(tail.samples ? &tail : t);
	return rc;
}

static int busiest_first(const void *pa, const void *pb)
{
	const struct series *a = pa, *b = pb;

	return a->cpu_ns != b->cpu_ns ? COMPARE(b->cpu_ns, a->cpu_ns) : g_strcmp0(a->name, b->name);
}

static json_t *cores_json(const double *cpu_ns, const GArray *lengths)
{
	json_t *cores = json_array();

	ARRAY_EACH(const double, length_ns, lengths) {
		json_array_append_new(cores,
				      *length_ns ? json_real(*cpu_ns / *length_ns) : json_null());
		cpu_ns++;
	}
	return cores;
}

static void add_series(const struct timeline *t, const GArray *lengths, json_t *answer)
{
	g_autoptr(GList) all = g_list_sort(g_hash_table_get_values(t->series), busiest_first);
	g_autofree double *total = g_new0(double, lengths->len + 1);
	json_t *listed = json_array();

	for (const GList *each = all; each; each = each->next) {
		const struct series *s = each->data;
		const double *steps = s->steps + place_of(t, t->first_ns);

		for (guint i = 0; i < lengths->len; i++)
			total[i] += steps[i];
		if (json_array_size(listed) < MOST_SERIES)
			json_array_append_new(
				listed, json_pack("{ss? sf so}", "name", *s->name ? s->name : NULL,
						  "cpu_seconds", s->cpu_ns / SECOND, "cores",
						  cores_json(steps, lengths)));
	}
	json_object_update_new(answer, json_pack("{so so sI}", "cores", cores_json(total, lengths),
						 "series", listed, "total_series",
						 (json_int_t)g_hash_table_size(t->series)));
}

/* A sliver is mostly chance, and a collector's newest step still lacks batches. */
static void describe(const struct question *q, const struct timeline *t, const int64_t span[2],
		     json_t *answer)
{
	g_autoptr(GArray) lengths = ARRAY_OF(double);
	json_t *times = json_array(), *seconds = json_array();
	int64_t n = t->samples ? (t->last_ns - t->first_ns) / t->step_ns + 1 : 0;

	for (int64_t i = 0; i < n; i++) {
		int64_t at = t->first_ns + i * t->step_ns;
		double length_ns = (double)(MIN(t->step_ns, span[1] - at) - MAX(0, span[0] - at));

		if (n > 2 &&
		    (2 * length_ns < (double)t->step_ns || (q->has_default_range && i == n - 1)))
			length_ns = 0;
		g_array_append_val(lengths, length_ns);
		json_array_append_new(times, json_string(format_time(at).text));
		json_array_append_new(seconds,
				      length_ns ? json_real(length_ns / SECOND) : json_null());
	}
	json_object_update_new(
		answer,
		json_pack("{ss sI so? sI so so}", "by", t->label, "samples", (json_int_t)t->samples,
			  "span",
			  n ? json_pack("{ss ss sf}", "since", format_time(span[0]).text, "until",
					format_time(span[1]).text, "seconds",
					(double)(span[1] - span[0]) / SECOND)
			    : NULL,
			  "step_ns", (json_int_t)t->step_ns, "times", times, "seconds", seconds));
	add_series(t, lengths, answer);
}

int answer_timeline(const struct question *q, json_t *answer, struct error *err)
{
	const char *by = params_get(q->params, "by"), *step = params_get(q->params, "step");
	AUTO_TIMELINE struct timeline t = { by ? by : "service", MAX(q->since_ns, 0) };
	const char *since = params_get(q->params, "since");
	int64_t wanted_ns = 0, age_ns, span[2] = { 0 };

	if (label_check_name(t.label, err) < 0)
		return error_wrap(err, -EINVAL, "by");
	if (step && read_step(step, &wanted_ns, err) < 0)
		return -EINVAL;
	t.until_ns = MAX(q->until_ns, t.since_ns + 1);
	t.step_ns = step_for(t.until_ns - t.since_ns);

	/* An age is a rough time anyway, and from a whole minute on, roll-ups can answer. */
	if (q->has_default_range && t.step_ns >= MINUTE &&
	    (!since || parse_duration(since, &age_ns, err) == 0)) {
		t.since_ns -= t.since_ns % MINUTE;
		query_set_range(q->store, t.since_ns, t.until_ns, answer);
	}

	int rc = scan(q, &t, err);
	if (rc == 0)
		rc = narrow(q, &t, wanted_ns, err);
	if (rc == 0 && t.samples)
		rc = find_span(q, &t, span, err);
	if (rc == 0)
		describe(q, &t, span, answer);
	return rc;
}
