#include "collector/rollout/judge.h"

#include <math.h>

#include "base/fields.h"

#define LEAST_BATCHES 2
#define LEAST_BUSY_CORES 0.1
/* The most that the canaries' cost is scaled up to the others' load. */
#define MOST_SCALE 4
/* A CPU model may have a single canary, whose own work sways its cost. */
#define MODEL_MARGIN 1.5
#define EARLY_MARGIN 2
#define LEAST_GROWTH 1.1
#define CHANCE 0.001

static double loss_share(const struct vitals *v)
{
	return v->lost > 0 ? v->lost / (v->samples + v->lost) : 0;
}

/* A sum's mean over time; `otherwise` without batches. */
static double mean_of(double sum, const struct vitals *v, double otherwise)
{
	return v->seconds > 0 ? sum / v->seconds : otherwise;
}

static bool was_cut(const struct witness *w)
{
	const struct vitals *now = &w->during, *past = &w->before;

	return mean_of(now->allowed, now, 1) < 0.95 * mean_of(past->allowed, past, 1) ||
	       mean_of(now->shed, now, 0) > mean_of(past->shed, past, 0) + 0.5;
}

static bool has_lost(const struct witness *w)
{
	return w->during.lost >= 10 && loss_share(&w->during) > loss_share(&w->before) + 0.01;
}

static bool has_grown(const struct witness *w)
{
	const struct vitals *now = &w->during, *past = &w->before;

	return mean_of(now->resident_bytes, now, 0) >
		       1.5 * mean_of(past->resident_bytes, past, INFINITY) ||
	       mean_of(now->memory_is_full, now, 0) > mean_of(past->memory_is_full, past, 0) + 0.25;
}

static bool has_restarted(const struct witness *w)
{
	return w->restarted;
}

static bool is_silent(const struct witness *w)
{
	return w->is_silent;
}

static const struct symptom {
	const char *name, *words;
	bool (*shows)(const struct witness *w);
	double excess; /* over the others' share of hosts that have it, to count against a change */
} symptoms[] = {
	{ "cut", "had their rate cut or a feature shed by the governor", was_cut, 0.25 },
	{ "losing", "lost more samples than before", has_lost, 0.25 },
	{ "grown", "took much more memory than before", has_grown, 0.25 },
	/* Hosts do these for reasons of their own. */
	{ "restarted", "restarted", has_restarted, 0.3 },
	{ "silent", "fell silent", is_silent, 0.3 },
};

struct side {
	double hosts, heard;
	struct vitals during;
	double expected, expected_busy, known; /* CPU seconds, by the past of those that have one */
	double sick[G_N_ELEMENTS(symptoms)];
};

struct findings {
	struct side canaries, others;
	GHashTable *models;                  /* a name to its canaries' struct side */
	double usual_load, scale, projected; /* NAN if unknown */
};

static void add_witness(struct side *s, const struct witness *w)
{
	s->hosts++;
	s->heard += w->during.batches >= LEAST_BATCHES && !w->is_silent;
	vitals_add(&s->during, 1, &w->during);
	if (w->before.capacity > 0) {
		s->expected += w->before.overhead / w->before.capacity * w->during.capacity;
		s->expected_busy += vitals_load(&w->before) * w->during.capacity;
		s->known += w->during.capacity;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(symptoms); i++)
		s->sick[i] += symptoms[i].shows(w);
}

static double percent_before(const struct side *s)
{
	return s->known > s->during.capacity / 2 ? 100 * s->expected / s->known : NAN;
}

static bool is_paused(const struct side *s)
{
	return s->during.paused > s->during.seconds / 2;
}

static bool is_idle(const struct side *s)
{
	return s->during.busy < LEAST_BUSY_CORES * s->during.seconds;
}

/*
 * What the change adds goes with load, so quiet canaries understate it. Their own past says how
 * much of their cost is the change's, once it is moved as the others' cost has moved.
 */
static void project(struct findings *f)
{
	const struct side *c = &f->canaries, *o = &f->others;
	double now = vitals_percent(&c->during), theirs = vitals_percent(&o->during);
	double without = percent_before(c) * theirs / percent_before(o);

	f->usual_load = o->heard > 0 ? vitals_load(&o->during) : c->expected_busy / c->known;
	f->scale = f->usual_load / vitals_load(&c->during);
	f->projected = NAN;
	if (o->heard > 0 && c->heard > 0 && !is_idle(c) && f->scale <= MOST_SCALE)
		f->projected = isfinite(without) ? fmax(0, theirs + (now - without) * f->scale)
						 : now * f->scale;
}

static struct findings find_facts(const struct hearing *h)
{
	struct findings f = { .models = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
							      g_free) };

	for (size_t i = 0; i < h->n; i++) {
		const struct witness *w = h->witnesses[i];

		add_witness(w->is_canary ? &f.canaries : &f.others, w);
		if (!w->is_canary)
			continue;
		if (!g_hash_table_contains(f.models, w->cpu_model))
			g_hash_table_insert(f.models, (void *)w->cpu_model, g_new0(struct side, 1));
		add_witness(g_hash_table_lookup(f.models, w->cpu_model), w);
	}
	project(&f);
	return f;
}

static double log_choose(double n, double k)
{
	int sign;

	return lgamma_r(n + 1, &sign) - lgamma_r(k + 1, &sign) - lgamma_r(n - k + 1, &sign);
}

/* Fisher's test: how likely chance is to put so many of the sick among the canaries. */
static double chance_of(double sick, double canaries, double others_sick, double others)
{
	double all_sick = sick + others_sick, chance = 0;

	for (int k = (int)sick; k <= MIN(all_sick, canaries); k++)
		chance += exp(log_choose(canaries, k) + log_choose(others, all_sick - k) -
			      log_choose(canaries + others, all_sick));
	return chance;
}

static bool finds_symptom(const struct hearing *h, const struct findings *f, struct error *why)
{
	const struct side *c = &f->canaries, *o = &f->others;

	for (size_t i = 0; i < G_N_ELEMENTS(symptoms); i++) {
		double excess = c->sick[i] / c->hosts - (o->hosts > 0 ? o->sick[i] / o->hosts : 0);

		if (excess >= symptoms[i].excess * (h->is_early ? EARLY_MARGIN : 1) ||
		    (excess > 0 && !h->is_early &&
		     chance_of(c->sick[i], c->hosts, o->sick[i], o->hosts) < CHANCE))
			return error_set(
				why, true, "%.0f of %.0f canaries %s, against %.0f of %.0f others",
				c->sick[i], c->hosts, symptoms[i].words, o->sick[i], o->hosts);
	}
	return false;
}

static bool finds_cost(const struct hearing *h, const struct findings *f, struct error *why)
{
	double most = h->max_percent * (h->is_early ? EARLY_MARGIN : 1);
	double percent = vitals_percent(&f->canaries.during);
	GHashTableIter it;
	void *model, *side;

	if (f->canaries.heard > 0 && percent > most)
		return error_set(why, true,
				 "the canaries' overhead was %.3g%%, over the limit of %g%%",
				 percent, h->max_percent);
	if (f->projected > fmax(most, LEAST_GROWTH * vitals_percent(&f->others.during)))
		return error_set(
			why, true,
			"the canaries' overhead was %.3g%%, which at the others' load would "
			"be %.3g%%, over the limit of %g%%",
			percent, f->projected, h->max_percent);
	for (g_hash_table_iter_init(&it, f->models); g_hash_table_iter_next(&it, &model, &side);) {
		const struct side *s = side;
		double busier = fmax(1, vitals_load(&s->during) / f->usual_load);

		if (s->heard > 0 && vitals_percent(&s->during) > MODEL_MARGIN * most * busier)
			return error_set(
				why, true,
				"the overhead on '%s' was %.3g%%, far over the limit of %g%%",
				(char *)model, vitals_percent(&s->during), h->max_percent);
	}
	return false;
}

static bool lacks_evidence(const struct findings *f, struct error *why)
{
	const struct side *c = &f->canaries;
	GHashTableIter it;
	void *model, *side;

	if (c->heard == 0 || c->heard < c->hosts / 2)
		return error_set(why, true,
				 "only %.0f of %.0f canaries have sent enough batches with it",
				 c->heard, c->hosts);
	for (g_hash_table_iter_init(&it, f->models); g_hash_table_iter_next(&it, &model, &side);)
		if (((struct side *)side)->heard == 0)
			return error_set(why, true,
					 "no canary with the CPU '%s' has sent enough batches",
					 (char *)model);
	if (is_paused(c))
		return false;
	if (is_idle(c))
		return error_set(
			why, true,
			"the canaries were idle, with %.2g cores busy on each; it takes %g",
			c->during.busy / c->during.seconds, LEAST_BUSY_CORES);
	if (f->scale > MOST_SCALE)
		return error_set(why, true,
				 "the canaries were too idle to tell, at %.0f%% of the usual load",
				 100 / f->scale);
	return false;
}

static json_t *describe_side(const struct side *s)
{
	const struct vitals *v = &s->during;
	json_t *out =
		json_pack("{sI sI so so so so so so}", "hosts", (json_int_t)s->hosts, "heard",
			  (json_int_t)s->heard, "overhead_percent", json_figure(vitals_percent(v)),
			  "before_percent", json_figure(percent_before(s)), "busy_percent",
			  json_figure(100 * vitals_load(v)), "allowed_percent",
			  json_figure(100 * vitals_allowed(v)), "lost_percent",
			  json_figure(v->batches > 0 ? 100 * loss_share(v) : NAN), "resident_bytes",
			  json_figure(round(mean_of(v->resident_bytes, v, NAN))));

	for (size_t i = 0; i < G_N_ELEMENTS(symptoms); i++)
		json_object_set_new(out, symptoms[i].name, json_integer((json_int_t)s->sick[i]));
	return out;
}

enum ruling judge_stage(const struct hearing *h, json_t **figures, struct error *why)
{
	struct findings f = find_facts(h);
	enum ruling ruling = finds_cost(h, &f, why) || finds_symptom(h, &f, why) ? RULING_FAILED
			     : lacks_evidence(&f, why)                           ? RULING_UNSURE
										 : RULING_PASSED;

	*figures =
		json_pack("{so so so}", "canaries", describe_side(&f.canaries), "others",
			  describe_side(&f.others), "projected_percent", json_figure(f.projected));
	g_hash_table_unref(f.models);
	return ruling;
}
