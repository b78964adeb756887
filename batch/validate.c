#include "base/clock.h"
#include "base/labels.h"
#include "batch/batch.h"

/* These keep sums over any number of batches from overflowing. */
#define MAX_START_NS (INT64_C(7000000000) * SECOND)
#define MAX_DURATION_NS (365 * DAY)
#define MAX_AMOUNT (UINT64_C(1) << 48)
#define MAX_TOTAL (UINT64_C(1) << 60) /* these are summed as reals */
#define MAX_CPUS 65536

#define REQUIRE(condition, ...)                                                                    \
	do {                                                                                       \
		if (!(condition))                                                                  \
			return error_set(err, -EBADMSG, __VA_ARGS__);                              \
	} while (0)

/* False for NaN too. */
static bool is_amount(double x)
{
	return x >= 0 && x <= (double)MAX_AMOUNT;
}

static bool is_probe(struct batch_probe p)
{
	return is_amount(p.mean) && is_amount(p.error);
}

static int check_header(const struct batch *b, struct error *err)
{
	REQUIRE(batch_host(b), "it names no host");
	REQUIRE(b->start_unix_ns >= 0 && b->start_unix_ns <= MAX_START_NS && b->duration_ns > 0 &&
			b->duration_ns <= MAX_DURATION_NS,
		"its start or duration is out of range");
	REQUIRE(b->sequence <= MAX_AMOUNT && b->batches_dropped <= MAX_AMOUNT &&
			b->config_version <= MAX_AMOUNT,
		"a sequence or version number is out of range");
	REQUIRE(is_amount(b->rate) && is_amount(b->effective_rate) && is_amount(b->event_rate) &&
			b->window_ns >= 0 && b->cpus > 0 && b->cpus <= MAX_CPUS &&
			is_probe(b->probe_ns),
		"its rate, window, CPU count or probe effect is out of range");
	return 0;
}

static int check_groups(const struct batch *b, struct error *err)
{
	REQUIRE(b->groups->len <= BATCH_MAX_GROUPS && b->missing->len <= BATCH_MAX_GROUPS,
		"it has more than %d groups or missing counters", BATCH_MAX_GROUPS);
	REQUIRE(b->metrics->len <= BATCH_MAX_METRICS, "it has more than %d metrics",
		BATCH_MAX_METRICS);
	/* Formulas are read at query time, so that one from a newer agent costs only its own
	 * metric. */
	ARRAY_EACH(const struct batch_metric, m, b->metrics)
		REQUIRE(*m->name && (*m->formula || *m->reason),
			"a metric has no name, or neither formula nor reason");
	ARRAY_EACH(const struct batch_group, g, b->groups) {
		REQUIRE(g->share >= 1e-6 && g->share <= 1 && is_probe(g->probe_ns),
			"a group's share or probe effect is out of range");
		for (uint32_t i = 0; i < g->n_counters; i++)
			REQUIRE(*g->names[i] && is_probe(g->probes[i]) &&
					is_amount(g->ways[i].weight),
				"a counter has no name, or a probe effect or weight out of range");
	}
	return 0;
}

static int check_label_list(const GArray *labels, struct error *err)
{
	REQUIRE(labels->len <= BATCH_MAX_LABELS, "it has more than %d labels in one set",
		BATCH_MAX_LABELS);
	ARRAY_EACH(const struct batch_label, label, labels) {
		if (label_check_name(label->name, err) < 0)
			return -EBADMSG;
	}
	return 0;
}

static int check_labels(const struct batch *b, struct error *err)
{
	int rc = check_label_list(b->labels, err);

	for (guint i = 0; rc == 0 && i < b->label_sets->len; i++)
		rc = check_label_list(b->label_sets->pdata[i], err);
	return rc;
}

static int check_stacks(const struct batch *b, struct error *err)
{
	g_autofree uint16_t *depth = g_new0(uint16_t, b->nodes->len + 1);

	ARRAY_EACH(const struct batch_function, f, b->functions)
		REQUIRE(f->module < b->modules->len, "a function is in a module that it lacks");
	for (guint i = 0; i < b->nodes->len; i++) {
		const struct batch_node *node = ARRAY_AT(b->nodes, struct batch_node, i);
		bool root = node->caller == BATCH_NO_CALLER;

		REQUIRE(node->function < b->functions->len && (root || node->caller < i),
			"a frame has a function or caller that it lacks");
		depth[i] = root ? 1 : depth[node->caller] + 1;
		REQUIRE(depth[i] <= BATCH_MAX_DEPTH, "a stack is deeper than %d frames",
			BATCH_MAX_DEPTH);
	}
	return 0;
}

static int check_samples(const struct batch *b, struct error *err)
{
	uint64_t counts = 0;

	ARRAY_EACH(const struct batch_sample, s, b->samples) {
		REQUIRE(s->label_set < b->label_sets->len && s->stack < b->nodes->len &&
				s->group < b->groups->len,
			"a sample has labels, a stack or a group that it lacks");
		REQUIRE(s->time_us <= (uint64_t)(b->duration_ns / US) && s->period_us > 0,
			"a sample's time or period is out of range");
		if (!verdict_is_valid(s->verdict))
			continue;

		const struct batch_group *g = ARRAY_AT(b->groups, struct batch_group, s->group);
		REQUIRE(s->length_ns >= batch_time_probe(b, g).mean + 1,
			"a valid window is no longer than the probe effect");
		counts += g->n_counters;
	}
	REQUIRE(counts == b->counts->len, "its counts do not match its windows");
	return 0;
}

static int check_events(const struct batch *b, struct error *err)
{
	ARRAY_EACH(const struct batch_event, e, b->events) {
		REQUIRE(e->label_set < b->label_sets->len && e->stack < b->nodes->len &&
				e->group < b->groups->len &&
				e->counter < ARRAY_AT(b->groups, struct batch_group, e->group)
						     ->n_counters,
			"an event sample has labels, a stack or a counter that it lacks");
		REQUIRE(e->time_us <= (uint64_t)(b->duration_ns / US) && is_amount(e->weight - 1),
			"an event sample's time or weight is out of range");
	}
	return 0;
}

static int check_amounts(const struct batch *b, struct error *err)
{
	ARRAY_EACH(const uint64_t, count, b->counts)
		REQUIRE(*count <= MAX_AMOUNT, "a count is out of range");
	ARRAY_EACH(const struct batch_overhead, o, b->overhead)
		REQUIRE(o->count <= MAX_AMOUNT && o->time_ns <= MAX_AMOUNT && o->cpu >= -1 &&
				o->cpu < MAX_CPUS,
			"an overhead record is out of range");
	ARRAY_EACH(const struct batch_loss, loss, b->losses)
		REQUIRE(loss->count <= MAX_AMOUNT, "a loss is out of range");
	return 0;
}

static int check_ceilings(const struct batch *b, struct error *err)
{
	const struct batch_memory *m = &b->memory;

	REQUIRE(is_amount(b->budget_cores), "its budget is out of range");
	REQUIRE(m->resident_bytes <= MAX_AMOUNT && m->peak_bytes <= MAX_AMOUNT &&
			m->bpf_bytes <= MAX_AMOUNT && m->limit_bytes <= MAX_AMOUNT,
		"its memory is out of range");
	REQUIRE(b->shed->len <= BATCH_MAX_SHED, "it has shed more than %d features",
		BATCH_MAX_SHED);
	REQUIRE(b->steps->len <= BATCH_MAX_STEPS, "it has more than %d steps", BATCH_MAX_STEPS);
	ARRAY_EACH(const struct batch_step, s, b->steps)
		REQUIRE(s->time_us <= MAX_DURATION_NS / US && is_amount(s->before) &&
				is_amount(s->after),
			"a step's time or amount is out of range");
	return 0;
}

static int check_totals(const struct batch *b, struct error *err)
{
	const struct batch_totals *t = &b->totals;

	REQUIRE(t->steal_ns <= t->wanted_ns && t->wanted_ns <= MAX_TOTAL,
		"its steal time is out of range");
	for (guint i = 0; i < t->names->len; i++)
		REQUIRE(*(const char *)t->names->pdata[i], "a total has no name");
	ARRAY_EACH(const struct batch_total, row, t->rows)
		REQUIRE(row->label_set < b->label_sets->len && row->name < t->names->len &&
				row->amount <= MAX_TOTAL && row->unknown_ns <= MAX_TOTAL,
			"a total has labels or a name that it lacks, or is out of range");
	ARRAY_EACH(const struct batch_latency, l, b->calibration.latencies)
		REQUIRE(is_amount(l->mean), "a latency is out of range");
	return 0;
}

int batch_validate(const struct batch *b, struct error *err)
{
	int (*const checks[])(const struct batch *, struct error *) = {
		check_header, check_groups,  check_labels,   check_stacks, check_samples,
		check_events, check_amounts, check_ceilings, check_totals,
	};
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < G_N_ELEMENTS(checks); i++)
		rc = checks[i](b, err);
	return rc;
}
