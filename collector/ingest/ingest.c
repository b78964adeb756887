#include "collector/ingest/ingest.h"

#include <math.h>
#include <string.h>

#include "base/intern.h"

#define MOST_HAZARD 0.75

static const struct batch_module *module_of(const struct batch *b, uint32_t function)
{
	uint32_t module = ARRAY_AT(b->functions, struct batch_function, function)->module;

	return ARRAY_AT(b->modules, struct batch_module, module);
}

static bool in_kernel(const struct batch *b, uint32_t function)
{
	return module_of(b, function)->kernel;
}

uint32_t *ingest_functions(const struct batch *b)
{
	uint32_t *charged = g_new(uint32_t, b->nodes->len + 1);

	for (guint i = 0; i < b->nodes->len; i++) {
		const struct batch_node *node = ARRAY_AT(b->nodes, struct batch_node, i);
		bool is_asked = in_kernel(b, node->function) && node->caller != BATCH_NO_CALLER &&
				!in_kernel(b, charged[node->caller]);

		charged[i] = is_asked ? charged[node->caller] : node->function;
	}
	return charged;
}

static struct attribution attribute(const struct batch *b, const uint32_t *charged, uint32_t stack)
{
	uint32_t leaf = ARRAY_AT(b->nodes, struct batch_node, stack)->function;

	return (struct attribution){ charged[stack], in_kernel(b, leaf), false, NAN };
}

static void find_functions(const struct batch *b, struct attribution *out)
{
	g_autofree uint32_t *charged = ingest_functions(b);

	ARRAY_EACH(const struct batch_sample, s, b->samples)
		*out++ = attribute(b, charged, s->stack);
	ARRAY_EACH(const struct batch_event, e, b->events)
		*out++ = attribute(b, charged, e->stack);
}

static void find_cut_stacks(const struct batch *b, struct attribution *out)
{
	g_autofree bool *cut = g_new(bool, b->nodes->len + 1);

	for (guint i = 0; i < b->nodes->len; i++) {
		const struct batch_node *node = ARRAY_AT(b->nodes, struct batch_node, i);

		cut[i] = node->caller == BATCH_NO_CALLER
				 ? strcmp(module_of(b, node->function)->name, CUT_MODULE) == 0
				 : cut[node->caller];
	}
	ARRAY_EACH(const struct batch_sample, s, b->samples)
		out++->cut = cut[s->stack];
}

struct peers {
	uint32_t samples;
	double cpu_us, kept_us, valid_us;
};

/* Each sample's peers, itself included: the samples of this batch that have something in common. */
struct peer_index {
	struct peers *groups;
	uint32_t *group_of;
};

enum {
	SAME_THREAD = 1,
	SAME_LABELS = 2,
	SAME_FUNCTION = 4
};

/* A window with many events also stands for those like it that an overflow has spoilt. */
static double claim_us(const struct batch_sample *s)
{
	return s->period_us / (1 - fmin((double)s->hazard / BATCH_HAZARD_CERTAIN, MOST_HAZARD));
}

static struct peer_index find_peers(const struct batch *b, const struct attribution *at, int same)
{
	struct peer_index index = { g_new0(struct peers, b->samples->len + 1),
				    g_new(uint32_t, b->samples->len + 1) };
	g_autoptr(Intern) keys = intern_new();

	for (guint i = 0; i < b->samples->len; i++) {
		const struct batch_sample *s = ARRAY_AT(b->samples, struct batch_sample, i);
		uint32_t key[] = { same & SAME_THREAD ? s->tid : 0,
				   same & SAME_LABELS ? s->label_set : 0,
				   same & SAME_FUNCTION ? at[i].function : 0 };

		index.group_of[i] = intern_add(keys, key, sizeof(key), NULL);

		struct peers *p = &index.groups[index.group_of[i]];
		p->samples++;
		p->cpu_us += s->period_us;
		p->kept_us += s->verdict == VERDICT_KEPT ? claim_us(s) : 0;
		p->valid_us += verdict_is_valid(s->verdict) ? claim_us(s) : 0;
	}
	return index;
}

static const struct peers *peers_of(const struct peer_index *index, guint sample)
{
	return &index->groups[index->group_of[sample]];
}

static void peer_index_clear(struct peer_index *index)
{
	g_free(index->groups);
	g_free(index->group_of);
}
#define AUTO_PEERS __attribute__((cleanup(peer_index_clear)))

/* Leaving the sample itself out keeps this unbiased however few they are, so it can be averaged. */
static float share_of_others(const struct peers *alike, const struct peers *all)
{
	return all->samples > 1 ? (float)(alike->samples - 1) / (float)(all->samples - 1) : NAN;
}

static void compare_with_peers(const struct batch *b, struct attribution *out)
{
	AUTO_PEERS struct peer_index thread = find_peers(b, out, SAME_THREAD);
	AUTO_PEERS struct peer_index in_thread = find_peers(b, out, SAME_THREAD | SAME_FUNCTION);
	AUTO_PEERS struct peer_index labels = find_peers(b, out, SAME_LABELS);
	AUTO_PEERS struct peer_index in_labels = find_peers(b, out, SAME_LABELS | SAME_FUNCTION);

	for (guint i = 0; i < b->samples->len; i++) {
		const struct batch_sample *s = ARRAY_AT(b->samples, struct batch_sample, i);
		const struct peers *function = peers_of(&in_labels, i), *all = peers_of(&labels, i);

		out[i].thread_share =
			share_of_others(peers_of(&in_thread, i), peers_of(&thread, i));
		/* A thread too short for a second sample is judged with others of its name. */
		if (isnan(out[i].thread_share))
			out[i].thread_share = share_of_others(function, all);
		/*
		 * A window also stands for its peers whose windows are not used. Otherwise a host
		 * with longer windows, which keeps fewer, would count for less than its time.
		 */
		if (s->verdict == VERDICT_KEPT)
			out[i].kept_us =
				llround(claim_us(s) * function->cpu_us / function->kept_us);
		if (verdict_is_valid(s->verdict))
			out[i].valid_us = llround(claim_us(s) * all->cpu_us / all->valid_us);
	}
}

/*
 * A row without event samples has an upper limit by what one would have weighed. That is taken to
 * be the mean over the batch's events, or else what the agent says of the batch's end.
 */
static double *find_weights(const struct batch *b)
{
	size_t n = (size_t)b->groups->len * BATCH_MAX_COUNTERS;
	g_autofree struct total *totals = g_new0(struct total, n + 1);
	double *weights = g_new(double, n + 1);

	ARRAY_EACH(const struct batch_event, e, b->events)
		total_add(&totals[e->group * BATCH_MAX_COUNTERS + e->counter], e->weight);
	for (size_t i = 0; i < n; i++) {
		const struct batch_group *g =
			ARRAY_AT(b->groups, struct batch_group, i / BATCH_MAX_COUNTERS);

		weights[i] = totals[i].samples ? totals[i].squares / totals[i].sum
					       : fmax(1, g->ways[i % BATCH_MAX_COUNTERS].weight);
	}
	return weights;
}

int ingest(struct store *store, const struct batch *b, struct receipt receipt, bool *duplicate,
	   struct error *err)
{
	g_autofree struct attribution *attributions =
		g_new0(struct attribution, b->samples->len + b->events->len + 1);
	g_autofree double *weights = find_weights(b);

	find_functions(b, attributions);
	find_cut_stacks(b, attributions);
	compare_with_peers(b, attributions);
	return store->ops->add(store, &(struct arrival){ b, attributions, weights, receipt },
			       duplicate, err);
}
