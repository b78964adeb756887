#include "bench/fleet/synthetic.h"

#include "bench/fleet/dice.h"

static const struct {
	const char *name, *metric, *formula;
	double a_ns;
} counters[] = {
	{ "cycles", NULL, NULL, 3 },
	{ "instructions", "ipc", "instructions / cycles", 4 },
	{ "cache-misses", "cache_mpki", "1000 * cache\\-misses / instructions", 0.01 },
	{ "branch-misses", "branch_mpki", "1000 * branch\\-misses / instructions", 0.02 },
	{ "L1-dcache-load-misses", "l1d_mpki", "1000 * L1\\-dcache\\-load\\-misses / instructions",
	  0.08 },
	{ "dTLB-load-misses", "dtlb_mpki", "1000 * dTLB\\-load\\-misses / instructions", 0.002 },
};

/* Each function has rates of its own, and each window strays from them. */
static void add_counts(struct batch *b)
{
	g_autoptr(GArray) real = b->counts;
	uint64_t dice = 0;

	b->counts = ARRAY_OF(uint64_t);
	ARRAY_EACH(struct batch_sample, s, b->samples) {
		if (!verdict_is_valid(s->verdict))
			continue;

		uint64_t own = ARRAY_AT(b->nodes, struct batch_node, s->stack)->function;
		uint32_t first = b->counts->len;

		g_array_append_vals(b->counts, ARRAY_AT(real, uint64_t, s->first_count),
				    ARRAY_AT(b->groups, struct batch_group, s->group)->n_counters);
		s->first_count = first;
		for (size_t i = 0; i < G_N_ELEMENTS(counters); i++) {
			double rate = counters[i].a_ns * (i ? roll_between(&own, 0.2, 1.8) : 1);
			uint64_t n =
				(uint64_t)(s->length_ns * rate * roll_between(&dice, 0.8, 1.2));

			g_array_append_val(b->counts, n);
		}
	}
}

static void add_metrics(struct batch *b)
{
	for (guint i = b->metrics->len; i--;) {
		if (!*ARRAY_AT(b->metrics, struct batch_metric, i)->formula)
			g_array_remove_index(b->metrics, i);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(counters); i++) {
		struct batch_metric m = { counters[i].metric, counters[i].formula, "", "", "" };

		if (m.name)
			g_array_append_val(b->metrics, m);
	}
	g_array_set_size(b->missing, 0);
}

int synthetic_add_counters(struct stock *s, struct error *err)
{
	ARRAY_EACH(const struct batch_group, g, s->all->groups) {
		if (g->n_counters > 1)
			return error_set(err, -EINVAL,
					 "the recordings have real counters; leave out --counters");
	}
	add_counts(s->all);
	add_metrics(s->all);
	ARRAY_EACH(struct batch_group, g, s->all->groups) {
		for (size_t i = 0; i < G_N_ELEMENTS(counters); i++) {
			g->ways[g->n_counters] =
				(struct batch_way){ .unsampled = "it is synthetic" };
			g->names[g->n_counters++] = counters[i].name;
		}
	}
	return 0;
}
