#include "collector/store/cells.h"

#include <string.h>

#include "base/clock.h"

/* A roll-up's columns. These numbers are part of the store's format. */
enum column {
	FUNCTION,
	COUNTER_SET,
	QUANTITIES,
	CUT_STACKS,
	THREAD_SHARES,
	CPU_NS,
	KERNEL_NS,
	THREAD_SHARE,
	RATES, /* the lowest and the highest */
	WINDOWS,
	MOMENTS, /* of the cells that have windows */
	/* Each cell's quantities in turn; the reals only of those that have samples. */
	TOTAL_SAMPLES,
	TOTAL_SUMS,
	TOTAL_HEAVIEST,
	IS_EXACT,
	VERDICTS = MAX_COLUMNS - 16, /* a column for each */
};
_Static_assert(VERDICTS + VERDICT_COUNT <= MAX_COLUMNS, "each verdict has a column");

static void sums_free(void *sums)
{
	g_free(((struct cell_sums *)sums)->moments);
	g_free(sums);
}

void cells_init(struct cells *c, const struct grouping *by)
{
	*c = (struct cells){ by, intern_new(), g_ptr_array_new_with_free_func(sums_free) };
}

void cells_clear(struct cells *c)
{
	intern_free(c->keys);
	g_ptr_array_unref(c->all);
}

struct cell_sums *cells_find(struct cells *c, const struct cell_key *key, size_t quantities)
{
	bool added;
	uint32_t number = intern_add(c->keys, key, sizeof(*key), &added);

	if (added) {
		struct cell_sums *sums = g_malloc0(
			sizeof(*sums) + (c->by->events ? quantities : 0) * sizeof(struct total));

		sums->key = *key;
		sums->quantities = quantities;
		g_ptr_array_add(c->all, sums);
	}
	return c->all->pdata[number];
}

struct moments *cell_moments(struct cell_sums *sums)
{
	if (!sums->moments)
		sums->moments = moments_new(sums->quantities);
	return sums->moments;
}

static void add_watched_time(struct cell_sums *sums, const struct block_group *group,
			     double period_ns)
{
	total_add(&sums->totals[MOMENTS_TIME], period_ns);
	for (size_t q = 1; q < sums->quantities; q++)
		sums->totals[q].heaviest = MAX(sums->totals[q].heaviest, group->weights[q]);
}

void cells_add_sample(struct cells *c, const struct cell_key *key, const struct block_group *group,
		      const struct block_sample *s, double rate)
{
	struct cell_sums *sums = cells_find(c, key, group->quantities);
	struct tally *t = &sums->tally;
	double period_ns = (double)s->period_us * US;
	int64_t weight_us = c->by->windows == WINDOWS_KEPT ? s->kept_us : s->valid_us;
	double raw[MOMENTS_MAX_QUANTITIES] = { 0 };

	tally_add_rates(t, rate, rate);
	t->samples++;
	t->cut_stacks += s->cut;
	t->verdicts[s->verdict]++;
	t->cpu_ns += period_ns;
	t->kernel_ns += s->in_kernel ? period_ns : 0;
	if (!isnan(s->thread_share)) {
		t->thread_shares++;
		t->thread_share += s->thread_share;
	}
	if (c->by->events && !s->unwatched)
		add_watched_time(sums, group, period_ns);
	if (c->by->windows == WINDOWS_NONE || weight_us == 0 || !verdict_is_valid(s->verdict))
		return;
	for (size_t q = 0; q < group->quantities; q++)
		raw[q] = (double)s->raw[q];
	moments_add(cell_moments(sums), &group->context, (double)weight_us * US, raw);
}

void cells_add_event(struct cells *c, const struct cell_key *key, const struct block_group *group,
		     const struct block_event *e)
{
	struct cell_sums *sums = cells_find(c, key, group->quantities);

	if (e->counter < sums->quantities - 1)
		total_add(&sums->totals[e->counter + 1], e->weight);
}

void cells_add_total(struct cells *c, const struct cell_key *key, const struct block_total *t)
{
	struct cell_sums *sums = cells_find(c, key, EXACT_QUANTITIES);

	sums->exact = true;
	if (sums->quantities != EXACT_QUANTITIES)
		return;
	total_add(&sums->totals[EXACT_CPU_NS], (double)t->cpu_ns);
	total_add(&sums->totals[EXACT_KNOWN_NS], (double)t->known_ns);
	total_add(&sums->totals[EXACT_AMOUNT], (double)t->amount);
}

struct pile {
	char *text;
	GPtrArray *sums;
};

static int by_text(const void *a, const void *b)
{
	return g_strcmp0(((const struct pile *)a)->text, ((const struct pile *)b)->text);
}

void cells_order(struct cells *c, json_t *(*counters_of)(void *ctx, int64_t id), void *ctx)
{
	g_autoptr(GArray) piles = ARRAY_OF(struct pile);
	g_autoptr(Intern) ids = intern_new();
	guint at = 0;

	for (guint i = 0; i < c->all->len; i++) {
		int64_t id = ((struct cell_sums *)c->all->pdata[i])->key.counter_set;
		uint32_t number = intern_add(ids, &id, sizeof(id), NULL);

		if (number == piles->len)
			g_array_append_vals(
				piles,
				&(struct pile){ json_dumps(counters_of(ctx, id), JSON_SORT_KEYS),
						g_ptr_array_new() },
				1);
		g_ptr_array_add(ARRAY_AT(piles, struct pile, number)->sums, c->all->pdata[i]);
	}
	g_array_sort(piles, by_text);
	ARRAY_EACH(struct pile, p, piles) {
		memcpy(c->all->pdata + at, p->sums->pdata, p->sums->len * sizeof(void *));
		at += p->sums->len;
		g_ptr_array_unref(p->sums);
		g_free(p->text);
	}
}

static void put_tally(struct column_draft *d, const struct tally *t)
{
	for (int v = 0; v < VERDICT_COUNT; v++)
		columns_put(d, VERDICTS + v, t->verdicts[v]);
	columns_put(d, CUT_STACKS, t->cut_stacks);
	columns_put(d, THREAD_SHARES, t->thread_shares);
	columns_put_reals(d, CPU_NS, &t->cpu_ns, 1);
	columns_put_reals(d, KERNEL_NS, &t->kernel_ns, 1);
	columns_put_reals(d, THREAD_SHARE, &t->thread_share, 1);
	columns_put_reals(d, RATES, (double[]){ t->lowest_rate, t->highest_rate }, 2);
}

static struct tally get_tally(const Columns *c, size_t row)
{
	struct tally t = {
		.cut_stacks = columns_get(c, CUT_STACKS, row),
		.thread_shares = columns_get(c, THREAD_SHARES, row),
		.cpu_ns = columns_get_real(c, CPU_NS, row),
		.kernel_ns = columns_get_real(c, KERNEL_NS, row),
		.thread_share = columns_get_real(c, THREAD_SHARE, row),
		.lowest_rate = columns_get_real(c, RATES, 2 * row),
		.highest_rate = columns_get_real(c, RATES, 2 * row + 1),
	};

	for (int v = 0; v < VERDICT_COUNT; v++)
		t.samples += t.verdicts[v] = columns_get(c, VERDICTS + v, row);
	return t;
}

GBytes *cells_pack(struct cell_sums *const *sums, size_t n)
{
	struct column_draft d = { 0 };
	double flat[MOMENTS_MAX_FLAT];

	for (size_t i = 0; i < n; i++) {
		const struct cell_sums *s = sums[i];

		columns_put(&d, FUNCTION, (uint64_t)s->key.function);
		columns_put(&d, COUNTER_SET, (uint64_t)s->key.counter_set);
		columns_put(&d, QUANTITIES, s->quantities);
		columns_put(&d, IS_EXACT, s->exact);
		put_tally(&d, &s->tally);
		columns_put(&d, WINDOWS, s->moments ? s->moments->windows : 0);
		if (s->moments)
			columns_put_reals(&d, MOMENTS, flat, moments_flatten(s->moments, flat));
		for (const struct total *t = s->totals; t < s->totals + s->quantities; t++) {
			columns_put(&d, TOTAL_SAMPLES, t->samples);
			columns_put_reals(&d, TOTAL_HEAVIEST, &t->heaviest, 1);
			if (t->samples)
				columns_put_reals(&d, TOTAL_SUMS, (double[]){ t->sum, t->squares },
						  2);
		}
	}
	return columns_pack(&d);
}

struct places {
	size_t moments, totals, sums;
};

static void add_totals(const Columns *c, struct places *next, struct cell_sums *sums)
{
	for (size_t q = 0; q < sums->quantities; q++) {
		struct total t = { columns_get(c, TOTAL_SAMPLES, next->totals) };

		t.heaviest = columns_get_real(c, TOTAL_HEAVIEST, next->totals++);
		if (t.samples) {
			t.sum = columns_get_real(c, TOTAL_SUMS, next->sums++);
			t.squares = columns_get_real(c, TOTAL_SUMS, next->sums++);
		}
		total_merge(&sums->totals[q], &t, 1);
	}
}

bool cells_add_packed(struct cells *c, struct cell_key key, const void *data, size_t len)
{
	g_autoptr(Columns) all = columns_unpack(data, len);
	struct places next = { 0 };

	for (size_t row = 0; all && row < columns_length(all, FUNCTION); row++) {
		size_t quantities = columns_get(all, QUANTITIES, row);
		uint64_t windows = columns_get(all, WINDOWS, row);
		struct tally tally = get_tally(all, row);

		key.function = c->by->function ? (int64_t)columns_get(all, FUNCTION, row) : 0;
		key.counter_set = (int64_t)columns_get(all, COUNTER_SET, row);
		/* Without event samples, the raw rows would not have made a cell of this. */
		if (!tally.samples && !c->by->events)
			continue;
		if (quantities > MOMENTS_MAX_QUANTITIES)
			return false;

		struct cell_sums *sums = cells_find(c, &key, quantities);
		sums->exact = columns_get(all, IS_EXACT, row);
		tally_merge(&sums->tally, &tally);
		if (c->by->events)
			add_totals(all, &next, sums);
		if (!windows || c->by->windows == WINDOWS_NONE)
			continue;

		const double *flat = columns_get_reals(all, MOMENTS, next.moments,
						       MOMENTS_FLAT(sums->quantities));

		if (!flat)
			return false;
		moments_add_flat(cell_moments(sums), windows, flat);
		next.moments += MOMENTS_FLAT(sums->quantities);
	}
	return all != NULL;
}
