#include "collector/query/exact.h"

#include "base/fields.h"

/* Less of a row's time than this is not worth a mark. */
#define NEGLIGIBLE 0.001
#define NOT_EVERYWHERE "some of its hosts or batches have no totals"
#define NEVER_RAN "its counter never ran"
#define NOT_TOLD "its cgroup is new, or the kernel does not tell the agent"

struct exact_sum {
	char *name;
	double of[EXACT_QUANTITIES];
};

static void sum_clear(void *sum)
{
	g_free(((struct exact_sum *)sum)->name);
}

static struct exact_sum *find(const GArray *sums, const char *name)
{
	ARRAY_EACH(struct exact_sum, s, sums) {
		if (strcmp(s->name, name) == 0)
			return s;
	}
	return NULL;
}

void exact_add(GArray **sums, const struct cell *cell)
{
	const char *name = text_at(cell->counters, "exact");

	if (!*sums) {
		*sums = ARRAY_OF(struct exact_sum);
		g_array_set_clear_func(*sums, sum_clear);
	}
	/* Any agent can name totals. */
	if (!find(*sums, name) && (*sums)->len < MENU_MAX_COLUMNS)
		g_array_append_vals(*sums, &(struct exact_sum){ g_strdup(name) }, 1);

	struct exact_sum *sum = find(*sums, name);

	for (int q = 0; sum && q < EXACT_QUANTITIES; q++)
		sum->of[q] += cell->totals[q].sum;
}

static json_t *unless_whole(double share)
{
	return share < 1 - NEGLIGIBLE ? json_real(share) : NULL;
}

static json_t *lacking(const char *reason)
{
	return json_pack("{sn ss}", "value", "reason", reason);
}

/* A counter that had to take turns is scaled up, but not to the hosts that lack it. */
static json_t *event_json(const struct exact_sum *s, double cpu_ns)
{
	double running = s->of[EXACT_KNOWN_NS] / s->of[EXACT_CPU_NS];

	if (!(running > 0))
		return lacking(NEVER_RAN);
	return json_pack("{sI sf so*}", "value",
			 (json_int_t)llround(fmin(s->of[EXACT_AMOUNT] / running, 9e18)), "running",
			 running, "coverage", unless_whole(s->of[EXACT_CPU_NS] / cpu_ns));
}

static json_t *stall_json(const struct exact_sum *s, double cpu_ns)
{
	if (!s || s->of[EXACT_KNOWN_NS] == 0)
		return lacking(NOT_TOLD);
	return json_pack("{sf so*}", "value", s->of[EXACT_AMOUNT] / 1e9, "coverage",
			 unless_whole(s->of[EXACT_KNOWN_NS] / cpu_ns));
}

static json_t *steal_json(const struct exact_sum *s)
{
	return s && s->of[EXACT_CPU_NS] > 0
		       ? json_pack("{sf}", "value", s->of[EXACT_AMOUNT] / s->of[EXACT_CPU_NS])
		       : lacking("its batches are too short to tell");
}

static const struct formula *sole_formula(const struct row_sums *sampled,
					  const struct column *metric)
{
	const struct formula *sole = NULL;
	bool by_parts = sampled->parts->len; /* a row without samples has no hosts to go by */

	for (guint i = 0; i < (by_parts ? sampled->parts : metric->servings)->len; i++) {
		guint set = by_parts ? ARRAY_AT(sampled->parts, struct part, i)->set : i;
		const struct serving *s = ARRAY_AT(metric->servings, struct serving, set);

		if (s->formula && sole && s->formula != sole)
			return NULL;
		sole = s->formula ? s->formula : sole;
	}
	return sole;
}

/* NULL unless all its events have totals. Each stands for the row's whole time, at its rate. */
static json_t *metric_json(const GArray *sums, const struct formula *f, double cpu_ns)
{
	double values[MOMENTS_MAX_QUANTITIES], known = 1;

	for (guint i = 0; i < f->names->len; i++) {
		bool is_time = strcmp(f->names->pdata[i], FORMULA_DURATION) == 0;
		const struct exact_sum *s = find(sums, is_time ? TOTAL_CPU : f->names->pdata[i]);

		if (!s || s->of[EXACT_KNOWN_NS] == 0)
			return NULL;
		values[i] = s->of[EXACT_AMOUNT] * (cpu_ns / s->of[EXACT_KNOWN_NS]) /
			    (is_time ? 1e9 : 1);
		known = fmin(known, s->of[EXACT_KNOWN_NS] / cpu_ns);
	}

	struct outcome result = formula_evaluate(f, values);

	if (result.fault)
		return lacking(result.fault == FAULT_DIVISION
				       ? "division by zero"
				       : "its formula gives no finite number");
	return json_pack("{sf so*}", "value", result.value, "coverage", unless_whole(known));
}

/* The samples say how much of the row's time was in batches without totals. */
static json_t *shortfall_json(const struct row_sums *sampled, const struct menu *menu)
{
	const char *reason = NULL;
	double counted_ns = 0;

	for (guint i = 0; i < sampled->parts->len; i++) {
		const struct part *part = ARRAY_AT(sampled->parts, struct part, i);
		const json_t *said = json_object_get(
			json_object_get(menu_set(menu, part->set), "schedule"), "totals");

		counted_ns += said ? part->of.cpu_ns : 0;
		reason = *text_of(said) ? text_of(said) : reason;
	}

	json_t *coverage =
		sampled->tally.samples ? unless_whole(counted_ns / sampled->tally.cpu_ns) : NULL;

	return json_pack("{ss* so*}", "short", coverage ? NOT_EVERYWHERE : reason, "coverage",
			 coverage);
}

json_t *exact_json(const GArray *sums, const struct row_sums *sampled, const struct menu *menu,
		   const GArray *metrics)
{
	static const char *const no_events[] = { TOTAL_CPU, TOTAL_THROTTLED, TOTAL_PRESSURE,
						 TOTAL_STEAL, NULL };
	const struct exact_sum *cpu = sums ? find(sums, TOTAL_CPU) : NULL;
	double cpu_ns = cpu ? cpu->of[EXACT_AMOUNT] : 0;

	if (!cpu || cpu_ns == 0)
		return NULL;

	json_t *events = json_object(), *figures = json_object();
	json_t *json = json_pack("{sf so so so so so}", "cpu_seconds", cpu_ns / 1e9, "events",
				 events, "metrics", figures, "throttled_seconds",
				 stall_json(find(sums, TOTAL_THROTTLED), cpu_ns),
				 "pressure_seconds", stall_json(find(sums, TOTAL_PRESSURE), cpu_ns),
				 "steal_share", steal_json(find(sums, TOTAL_STEAL)));

	ARRAY_EACH(const struct exact_sum, s, sums) {
		if (!g_strv_contains(no_events, s->name))
			json_object_set_new(events, s->name, event_json(s, cpu_ns));
	}
	ARRAY_EACH(const struct column, m, metrics) {
		const struct formula *f = sole_formula(sampled, m);

		if (f)
			json_object_set_new(figures, m->name, metric_json(sums, f, cpu_ns));
	}
	json_object_update_new(json, shortfall_json(sampled, menu));
	return json;
}
