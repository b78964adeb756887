#include "collector/query/diff/judge.h"

#include <string.h>

#include "base/array.h"

/* With enough samples, some tiny function has always moved. */
#define LEAST_DIFFERENCE 0.001

struct court {
	const struct side *sides;
	struct terms terms;
	struct standard standard;
	double mismatch;
};

double host_mismatch(const struct side sides[SIDES])
{
	double sum = 0;

	for (int side = 0; side < SIDES; side++) {
		const struct watch *own = &sides[side].watch, *other = &sides[!side].watch;
		GHashTableIter all;
		void *host;

		g_hash_table_iter_init(&all, own->hosts);
		while (g_hash_table_iter_next(&all, &host, NULL))
			if (side == BEFORE || watch_weight(other, host) == 0)
				sum += pow(watch_weight(own, host) - watch_weight(other, host), 2);
	}
	return sum;
}

/* Pooled, since a single canary says nothing of how hosts differ. */
static struct variance between_hosts(const struct court *c, const struct cost *const costs[SIDES])
{
	struct variance pooled = { 0 };

	for (int side = 0; side < SIDES; side++) {
		struct variance v =
			side_host_variance(&c->sides[side], costs[side], c->terms.basis);

		pooled = (struct variance){ pooled.value + v.value * v.df, pooled.df + v.df };
	}
	pooled.value = pooled.df > 0 ? pooled.value / pooled.df * c->mismatch : 0;
	return pooled;
}

static void try_pair(const struct court *c, struct pair *p)
{
	struct amount a[SIDES];

	for (int side = 0; side < SIDES; side++)
		a[side] = side_amount(&c->sides[side], p->costs[side], &c->terms, side);

	struct variance *seen = &a[a[AFTER].samples ? AFTER : BEFORE].variance;
	double whole_before = a[BEFORE].grain * c->sides[BEFORE].whole.samples;

	if (isnan(a[BEFORE].value + a[AFTER].value)) {
		p->change = (struct change){ .value = NAN };
		return;
	}
	if (seen->df > 0) {
		*seen = variance_add(*seen, between_hosts(c, p->costs));
		seen->df = fmax(seen->df, 2);
	}
	p->change = compare(&a[BEFORE], &a[AFTER], c->standard);
	p->difference = (a[AFTER].value - a[BEFORE].value) / whole_before;
	p->regression = p->change.trend == TREND_MORE && p->difference >= LEAST_DIFFERENCE;
}

static bool is_testable(const struct pair *p)
{
	return !p->unmatched &&
	       compare_can_test(p->costs[BEFORE]->samples, p->costs[AFTER]->samples);
}

/*
 * A function that was renamed or inlined is one `gone` and one `new`. So those without a match are
 * tried as one, and count only if they cost more together.
 */
static bool unmatched_cost_more(const struct court *c, const GArray *pairs)
{
	struct cost sums[SIDES] = { 0 };
	struct pair all = { { &sums[BEFORE], &sums[AFTER] } };

	ARRAY_EACH(const struct pair, p, pairs) {
		if (p->unmatched || !p->costs[BEFORE]->row || !p->costs[AFTER]->row) {
			cost_add(&sums[BEFORE], p->costs[BEFORE]);
			cost_add(&sums[AFTER], p->costs[AFTER]);
		}
	}
	try_pair(c, &all);
	cost_clear(&sums[BEFORE]);
	cost_clear(&sums[AFTER]);
	return all.regression;
}

static bool has_mix_moved(struct court c, const GArray *pairs)
{
	c.terms.basis = PER_SHARE;
	ARRAY_EACH(const struct pair, p, pairs) {
		struct pair share = *p;

		if (!is_testable(p))
			continue;
		try_pair(&c, &share);
		if (share.change.trend >= TREND_MORE && fabs(share.difference) >= LEAST_DIFFERENCE)
			return true;
	}
	return false;
}

/* A gate needs no verdict to pass, but it must at least have been able to see a doubling. */
static bool says_something(const struct change *c)
{
	return c->trend != TREND_INCONCLUSIVE || (c->tested && c->high < 1);
}

static int by_weight(const void *pa, const void *pb)
{
	const struct pair *a = pa, *b = pb;
	int orders[] = {
		COMPARE(b->regression, a->regression),
		COMPARE(b->change.trend >= TREND_MORE, a->change.trend >= TREND_MORE),
		COMPARE(fabs(b->difference), fabs(a->difference)),
		COMPARE(pair_row(b)->sums.tally.cpu_ns, pair_row(a)->sums.tally.cpu_ns),
	};

	for (size_t i = 0; i < G_N_ELEMENTS(orders); i++)
		if (orders[i])
			return orders[i];
	return strcmp(pair_row(a)->identity, pair_row(b)->identity);
}

struct judgement judge(const struct side sides[SIDES], const struct terms *t, bool one_function)
{
	struct judgement j = { pairs_match(sides), one_function ? 0 : 2 };
	struct pair whole = { { &sides[BEFORE].whole, &sides[AFTER].whole } };

	ARRAY_EACH(const struct pair, p, j.pairs)
		j.tests += is_testable(p);

	struct court c = { sides, *t, { t->threshold, j.tests }, host_mismatch(sides) };
	bool newcomers_count = !one_function && unmatched_cost_more(&c, j.pairs);

	try_pair(&c, &whole);
	j.whole = whole.change;
	if (!one_function) {
		j.regression = whole.regression || newcomers_count;
		j.decided = t->basis != PER_SHARE && says_something(&whole.change);
	}
	ARRAY_EACH(struct pair, p, j.pairs) {
		try_pair(&c, p);
		if (p->unmatched)
			p->change = (struct change){ .value = NAN };
		if (one_function || p->unmatched)
			p->regression = p->change.trend == TREND_MORE;
		else if (!p->costs[BEFORE]->row)
			p->regression &= newcomers_count;
		j.regression |= p->regression;
		j.decided |= says_something(&p->change);
	}
	j.mix_moved = has_mix_moved(c, j.pairs);
	g_array_sort(j.pairs, by_weight);
	return j;
}
