/* Seeded simulations of how often the 95% interval covers, for formulas that are no plain ratio. */
#include "metrics/estimate.h"
#include "tests/unit/fixtures.h"

enum {
	TIME,
	A,
	B,
	C,
	QUANTITIES
};

#define PROBE_NS 10000
#define PERIOD_NS 2e6
#define NET_NS 90000
#define TRIALS 1000

/* Each names a, b and c in that order, as the quantities are. Three have their truth at a corner.
 */
static const char *const formulas[] = {
	"(a - b) / c",
	"a / (b + c)",
	"(1 - a / b) * (1 - b / c)",
	"max(1 - (a + b) / c, 0)",
	"min(a, b / 2) / c",
	"max(2 * a, b) / c",
	"1 if 2 * (a + b) > 1.19999 * c else 0",
	"d_ratio(a, b)",
	"a / b if c > b else 0",
	"(a + b) / duration_time",
	"a + b",
};

struct scenario {
	const char *name;
	double windows;     /* expected */
	double a;           /* in each window; b is twice that, and c five times */
	double spread;      /* of the rates from window to window, relative */
	double probe_error; /* relative; each trial draws the real one */
	double most;        /* coverage, above which the intervals are needlessly wide */
};

static const double multiples[QUANTITIES] = { [A] = 1, [B] = 2, [C] = 5 };

static double pace(GRand *rand, double spread)
{
	return spread ? exp(spread * random_normal(rand) - spread * spread / 2) : 1;
}

/* The counters rise and fall together, and each a little by itself. */
static struct moments *simulate(GRand *rand, const struct scenario *s)
{
	struct moments *m = moments_new(QUANTITIES);
	struct window_context context = { 1, { PROBE_NS }, { PROBE_NS * s->probe_error } };
	double probes[QUANTITIES] = { PROBE_NS * (1 + s->probe_error * random_normal(rand)) };

	for (size_t q = A; s->probe_error && q < QUANTITIES; q++) {
		context.probe[q] = s->a / 10;
		context.probe_error[q] = context.probe[q] * s->probe_error;
		probes[q] = context.probe[q] + context.probe_error[q] * random_normal(rand);
	}
	for (uint64_t i = random_poisson(rand, s->windows); i > 0; i--) {
		double raw[QUANTITIES] = { NET_NS + PROBE_NS };
		double common = pace(rand, s->spread) * (raw[TIME] - probes[TIME]) / NET_NS;

		for (size_t q = A; q < QUANTITIES; q++) {
			double mean = s->a * multiples[q] * common * pace(rand, s->spread / 2);

			raw[q] = probes[q] + (double)random_poisson(rand, mean);
		}
		moments_add(m, &context, PERIOD_NS, raw);
	}
	return m;
}

static double truth(const struct formula *f, const struct scenario *s)
{
	double values[QUANTITIES], ns = s->windows * PERIOD_NS;

	for (guint i = 0; i < MIN(f->names->len, QUANTITIES - 1); i++)
		values[i] = strcmp(f->names->pdata[i], FORMULA_DURATION) == 0
				    ? ns / SECOND
				    : s->a * multiples[i + 1] * ns / NET_NS;
	return formula_evaluate(f, values).value;
}

static struct estimate estimate(const struct moments *all, const struct formula *f)
{
	static const size_t same[QUANTITIES] = { TIME, A, B, C };
	g_autofree struct moments *m = moments_new(f->names->len + 1);
	double samples = (double)all->windows;

	moments_merge(m, all, same, 1);
	return estimate_formula(m, f, (struct population){ samples * PERIOD_NS, samples });
}

/* Of the intervals that are given, which must be most. */
static void assert_covers(struct scenario s)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func(g_free);
	bool all_cover = true;

	while (runs->len < TRIALS)
		g_ptr_array_add(runs, simulate(rand, &s));
	for (size_t i = 0; i < G_N_ELEMENTS(formulas); i++) {
		g_autoptr(Formula) f = NULL;
		double given = 0, covered = 0;
		struct error err;

		assert_int_equal(formula_parse(formulas[i], &f, &err), 0);
		for (guint run = 0; run < runs->len; run++) {
			struct estimate e = estimate(runs->pdata[run], f);

			given += e.status == ESTIMATE_OK;
			covered += e.status == ESTIMATE_OK && e.low <= truth(f, &s) &&
				   truth(f, &s) <= e.high;
		}
		print_message("coverage %5.1f%% of %.0f: %s: %s\n", 100 * covered / given, given,
			      s.name, formulas[i]);
		all_cover &= given >= 0.8 * TRIALS && covered >= 0.92 * given &&
			     covered <= s.most * given;
	}
	assert_true(all_cover);
}

static void covers_without_waste_given_plenty_of_events(void **state)
{
	assert_covers((struct scenario){ "plenty", 200, 100, .most = 0.99 });
	assert_covers(
		(struct scenario){ "plenty, at an uneven pace", 200, 100, 0.6, .most = 0.99 });
}

static void covers_with_few_windows(void **state)
{
	assert_covers((struct scenario){ "8 windows", 8, 100, .most = 1 });
	assert_covers(
		(struct scenario){ "15 windows, at an uneven pace", 15, 100, 0.6, .most = 1 });
}

static void covers_rare_events(void **state)
{
	assert_covers((struct scenario){ "6 events expected", 100, 0.06, .most = 1 });
}

static void covers_with_an_uncertain_probe(void **state)
{
	assert_covers((struct scenario){ "an uncertain probe", 200, 3000, 0, 0.25, .most = 0.99 });
}

static void only_a_formula_that_subtracts_can_reach_below_zero(void **state)
{
	const char *const texts[] = { "a", "a - 1" };
	g_autofree struct moments *m = moments_new(2);

	for (int i = 0; i < 5; i++)
		moments_add(m, &(struct window_context){ 1 }, MS,
			    (double[]){ 100 * US, i ? 0 : 50 });
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		g_autoptr(Formula) f = NULL;
		struct error err;

		assert_int_equal(formula_parse(texts[i], &f, &err), 0);

		struct estimate e = estimate_formula(m, f, (struct population){ 5 * MS, 5 });
		assert_near(e.value, 500 - (double)i, 1e-6);
		assert_true(i ? e.low < 0 : e.low == 0);
	}
}

RUN_TESTS(TEST(only_a_formula_that_subtracts_can_reach_below_zero),
	  TEST(covers_without_waste_given_plenty_of_events), TEST(covers_with_few_windows),
	  TEST(covers_rare_events), TEST(covers_with_an_uncertain_probe))
