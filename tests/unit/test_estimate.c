/* Seeded simulations of windows with a known truth, and how often the 95% interval covers it. */
#include "metrics/blur.h"
#include "metrics/estimate.h"
#include "tests/unit/fixtures.h"

enum {
	TIME,
	EVENTS,
	BASE,
	QUANTITIES
};

#define PROBE_NS 10000
#define BASE_PER_NS 2.0
#define BASE_PROBE 8000

struct host {
	double rate, window_ns, seconds;
	double events_per_ms;
};

struct scenario {
	struct host hosts[3];
	double burst;       /* events come this many at a time */
	double spread;      /* of the rate from window to window, relative */
	double probe_error; /* relative; each trial draws the real one */
	size_t denominator;
	int trials;
};

static void simulate_host(GRand *rand, const struct scenario *s, const struct host *h, double off,
			  struct moments *m)
{
	struct window_context context = {
		.turn_share = 1,
		.probe = { [TIME] = PROBE_NS, [BASE] = BASE_PROBE },
		.probe_error = { [TIME] = PROBE_NS * s->probe_error,
				 [BASE] = BASE_PROBE * s->probe_error },
	};
	double burst = s->burst ? s->burst : 1;

	for (long i = lround(h->rate * h->seconds); i > 0; i--) {
		double length_ns = h->window_ns * g_rand_double_range(rand, 0.9, 1.1);
		double net_ns = length_ns - PROBE_NS * off;
		double pace =
			s->spread ? exp(s->spread * random_normal(rand) - s->spread * s->spread / 2)
				  : 1;
		double mean = h->events_per_ms * pace * net_ns / MS;
		double raw[] = {
			[TIME] = length_ns,
			[EVENTS] = burst * (double)random_poisson(rand, mean / burst),
			[BASE] = BASE_PER_NS * net_ns * g_rand_double_range(rand, 0.8, 1.2) +
				 BASE_PROBE * off,
		};

		moments_add(m, &context, SECOND / h->rate, raw);
	}
}

static double coverage(const struct scenario *s)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	double events = 0, seconds = 0;
	int covered = 0;

	for (const struct host *h = s->hosts; h < s->hosts + 3; h++) {
		events += h->events_per_ms * h->seconds;
		seconds += h->seconds;
	}

	double truth = events / seconds / MS / (s->denominator == BASE ? BASE_PER_NS : 1);
	for (int trial = 0; trial < s->trials; trial++) {
		g_autofree struct moments *m = moments_new(QUANTITIES);
		double off = 1 + s->probe_error * random_normal(rand);

		for (const struct host *h = s->hosts; h < s->hosts + 3; h++)
			simulate_host(rand, s, h, off, m);

		struct estimate e = estimate_ratio(m, EVENTS, s->denominator);
		assert_int_equal(e.status, ESTIMATE_OK);
		assert_true(e.low <= e.value && e.value <= e.high);
		covered += e.low <= truth && truth <= e.high;
	}
	return (double)covered / s->trials;
}

static void assert_covers(const char *name, double most, struct scenario s)
{
	double share = coverage(&s);

	print_message("coverage %5.1f%% of %d: %s\n", 100 * share, s.trials, name);
	assert_true(share >= 0.92);
	assert_true(share <= most);
}

static void covers_without_waste_given_plenty_of_events(void **state)
{
	assert_covers("plenty", 0.98,
		      (struct scenario){ { { 499, 100 * US, 2, 300 } }, .trials = 2000 });
	assert_covers(
		"plenty, at an uneven pace", 0.98,
		(struct scenario){ { { 499, 100 * US, 2, 300 } }, .spread = 0.7, .trials = 2000 });
	assert_covers("plenty, over another counter", 0.98,
		      (struct scenario){ { { 499, 100 * US, 2, 3000 } },
					 .denominator = BASE,
					 .trials = 2000 });
	assert_covers("plenty, on unlike hosts", 0.98,
		      (struct scenario){ { { 19, 200 * US, 20, 300 }, { 499, 50 * US, 4, 300 } },
					 .trials = 1000 });
}

static void covers_with_few_windows(void **state)
{
	assert_covers("5 windows", 1,
		      (struct scenario){ { { 5, 100 * US, 1, 300 } }, .trials = 4000 });
	assert_covers(
		"5 windows, at an uneven pace", 1,
		(struct scenario){ { { 5, 100 * US, 1, 300 } }, .spread = 0.7, .trials = 4000 });
	assert_covers(
		"15 windows, at an uneven pace", 1,
		(struct scenario){ { { 15, 100 * US, 1, 300 } }, .spread = 0.7, .trials = 4000 });
	assert_covers("8 windows, few events", 1,
		      (struct scenario){ { { 8, 100 * US, 1, 4 } }, .trials = 4000 });
}

static void covers_rare_events(void **state)
{
	static const double expected[] = { 0.3, 1, 2.9, 3.6, 6, 20 };

	for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
		g_autofree char *name = g_strdup_printf("%g events expected", expected[i]);

		assert_covers(name, 1,
			      (struct scenario){ { { 200, 110 * US, 1, expected[i] / 20 } },
						 .trials = 2000 });
	}
	assert_covers(
		"6 bursts of 20 expected", 1,
		(struct scenario){ { { 200, 110 * US, 1, 6 } }, .burst = 20, .trials = 2000 });
}

static void covers_with_a_million_windows_and_an_uncertain_probe(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(2);
	struct scenario s = { { { 499, 100 * US, 2005, 5 } }, .probe_error = 0.25 };
	g_autofree struct moments *m = moments_new(QUANTITIES);
	int covered = 0, trials = 2000;

	/*
	 * So many windows leave next to no chance error, so one run serves every trial: a probe
	 * effect that is off only scales the true rate behind the same counts.
	 */
	simulate_host(rand, &s, s.hosts, 1, m);

	struct estimate e = estimate_ratio(m, EVENTS, TIME);
	for (int trial = 0; trial < trials; trial++) {
		double off = 1 + s.probe_error * random_normal(rand);
		double truth = 5.0 / MS * (100 * US - PROBE_NS) / (100 * US - PROBE_NS * off);

		covered += e.low <= truth && truth <= e.high;
	}
	print_message("coverage %5.1f%% of %d: a million windows, any probe effect\n",
		      100.0 * covered / trials, trials);
	assert_true(m->windows >= 1000000);
	assert_true(covered >= 0.92 * trials);
	s.trials = 60;
	assert_covers("a million windows, drawn afresh", 1, s);
}

static void covers_with_an_uncertain_probe_in_a_counter(void **state)
{
	assert_covers("20,000 windows over a counter with a probe effect", 1,
		      (struct scenario){ { { 499, 100 * US, 40, 3000 } },
					 .probe_error = 0.25,
					 .denominator = BASE,
					 .trials = 300 });
}

static void covers_on_hosts_with_unlike_rates_and_windows(void **state)
{
	assert_covers("unlike hosts and unlike truths", 1,
		      (struct scenario){ { { 19, 100 * US, 10, 500 },
					   { 499, 50 * US, 2, 20 },
					   { 99, 400 * US, 5, 100 } },
					 .probe_error = 0.25,
					 .trials = 1000 });
	assert_covers("unlike hosts, rare events", 1,
		      (struct scenario){ { { 19, 100 * US, 5, 0.2 }, { 499, 400 * US, 2, 0.2 } },
					 .trials = 1000 });
	assert_covers("a few heavy windows among light ones", 1,
		      (struct scenario){ { { 1, 100 * US, 3, 300 }, { 499, 100 * US, 1, 300 } },
					 .spread = 0.7,
					 .trials = 2000 });
}

static struct moments *steady_windows(int n, double turn_share, double count)
{
	struct window_context context = { turn_share, { 10 * US, 2 } };
	struct moments *m = moments_new(2);

	while (n-- > 0)
		moments_add(m, &context, 2 * MS, (double[]){ 110 * US, count });
	return m;
}

static void weighs_by_period_over_net_length_and_turn_share(void **state)
{
	g_autofree struct moments *m = steady_windows(10, 0.5, 32);

	assert_near(moments_sum(m, TIME), 40 * MS, 1);
	assert_near(moments_sum(m, EVENTS), 10 * 30 * 40, 1e-6);
	assert_near(estimate_ratio(m, EVENTS, TIME).value * MS, 300, 1e-9);
}

static void seeing_no_events_does_not_prove_that_there_are_none(void **state)
{
	g_autofree struct moments *m = steady_windows(1000, 1, 2);
	struct estimate e = estimate_ratio(m, EVENTS, TIME);

	assert_near(e.value, 0, 0);
	/* The exact Poisson limit is 3.69 events in the 100 ms observed. */
	assert_near(e.high * 100 * MS, 3.69, 0.05);
}

static void gives_no_figure_without_windows_or_a_denominator(void **state)
{
	g_autofree struct moments *few = steady_windows(ESTIMATE_MIN_WINDOWS - 1, 1, 30);
	g_autofree struct moments *silent = steady_windows(100, 1, 2);

	assert_int_equal(estimate_ratio(few, EVENTS, TIME).status, ESTIMATE_TOO_FEW);
	assert_int_equal(estimate_ratio(silent, TIME, EVENTS).status, ESTIMATE_NO_DENOMINATOR);
}

static void a_function_that_keeps_only_its_share_is_blurred(void **state)
{
	assert_true(function_is_blurred(840, 1000, 0.81));
	assert_false(function_is_blurred(960, 1000, 0.81));
	assert_true(function_is_blurred(760, 1000, 0.3));
	assert_false(function_is_blurred(820, 1000, 0.3));
	assert_false(function_is_blurred(999, 1000, 0.999));
	assert_true(function_is_blurred(5, 5, 0.85));
	assert_true(function_is_blurred(9, 10, NAN));
	assert_true(module_is_blurred(20, 100));
	assert_false(module_is_blurred(1, 100));
}

RUN_TESTS(TEST(covers_without_waste_given_plenty_of_events), TEST(covers_with_few_windows),
	  TEST(covers_rare_events), TEST(covers_with_a_million_windows_and_an_uncertain_probe),
	  TEST(covers_with_an_uncertain_probe_in_a_counter),
	  TEST(covers_on_hosts_with_unlike_rates_and_windows),
	  TEST(weighs_by_period_over_net_length_and_turn_share),
	  TEST(seeing_no_events_does_not_prove_that_there_are_none),
	  TEST(gives_no_figure_without_windows_or_a_denominator),
	  TEST(a_function_that_keeps_only_its_share_is_blurred))
