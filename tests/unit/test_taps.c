/*
 * Seeded simulations of event sampling. The picking and the pacing are the real code; the kernel's
 * counter, the agent's timing and the workloads are modelled.
 */
#include "agent/sampler/pace.h"
#include "metrics/estimate.h"
#include "tests/unit/fixtures.h"

#define FUNCTIONS 3
#define WAKE_US 200
#define LEAST_COVERAGE 0.92

/* One function's turn. */
struct phase {
	int function;
	double us, events_per_us;
};

struct scenario {
	struct phase phases[3];
	bool in_order; /* with exact counts, or else at random */
	bool interrupts;
	double rate, seconds;
	int trials;
};

struct machine {
	const struct scenario *scenario;
	GRand *rand;
	struct pace pace;
	struct tap tap;
	double left, counted; /* events: to the next overflow, and since the period was set */
	double now_us, next_sample_us, next_tick_us, wake_us, tuned_us;

	double true_events[FUNCTIONS], true_us[FUNCTIONS];
	struct total totals[FUNCTIONS][2];
	double overflows, picks, most_in_a_second, picks_in_second, second;
};

static void apply(struct machine *m)
{
	pace_apply(&m->pace, &m->tap, g_rand_double(m->rand));
	m->left = (double)m->tap.period;
	m->counted = m->wake_us = 0;
	m->tuned_us = m->now_us;
}

static void run_agent(struct machine *m)
{
	m->pace.seconds = (m->now_us - m->tuned_us) / 1e6;
	m->pace.silence = (m->now_us - (double)m->tap.last_us) / 1e6;
	if (m->wake_us > 0 && m->now_us >= m->wake_us) {
		pace_brace(&m->pace, &m->tap);
		apply(m);
	}
	if (m->now_us < m->next_tick_us)
		return;
	m->next_tick_us +=
		1e6 * fmin(2.5, 64 / m->scenario->rate) * g_rand_double_range(m->rand, 0.8, 1.2);

	if (pace_is_due(&m->pace, &m->tap)) {
		assert_false(pace_is_faithless(&m->tap, m->counted));
		pace_follow(&m->pace, m->counted);
		apply(m);
	}
}

static void overflow(struct machine *m, int function)
{
	tap_note(&m->tap, (uint64_t)m->now_us);
	m->overflows++;
	if (m->tap.load > m->tap.storm && !m->tap.trouble) {
		m->tap.trouble = TAP_STORM;
		m->wake_us = m->now_us + WAKE_US;
	}

	uint64_t weight = tap_pick(&m->tap);
	if (!weight)
		return;
	total_add(&m->totals[function][1], ldexp((double)weight, -TAP_WEIGHT_BITS));
	m->picks++;
	m->picks_in_second = floor(m->now_us / 1e6) == m->second ? m->picks_in_second + 1 : 1;
	m->second = floor(m->now_us / 1e6);
	m->most_in_a_second = fmax(m->most_in_a_second, m->picks_in_second);
}

static void take_time_samples(struct machine *m, int function)
{
	double period_us = 1e6 / m->scenario->rate;

	while (m->next_sample_us <= m->now_us) {
		uint64_t level = tap_fade(&m->tap, m->tap.level, (uint64_t)m->now_us);

		total_add(&m->totals[function][0], period_us);
		m->totals[function][1].heaviest =
			fmax(m->totals[function][1].heaviest,
			     ldexp((double)(m->tap.period * tap_stride(&m->tap, level)),
				   -TAP_WEIGHT_BITS));
		m->next_sample_us += period_us * g_rand_double_range(m->rand, 0.75, 1.25);
	}
}

/* The events of a slice are evenly spaced, and the agent acts only between slices. */
static void run_slice(struct machine *m, const struct phase *p, double us)
{
	double mean = us * p->events_per_us, start_us = m->now_us;
	double events = m->scenario->in_order && mean >= 1 ? round(mean)
							   : (double)random_poisson(m->rand, mean);

	while (m->left <= events) {
		m->now_us = start_us + us * m->left / events;
		overflow(m, p->function);
		m->left += (double)m->tap.period;
	}
	m->left -= events;
	m->counted += events;
	m->now_us = start_us + us;
	m->true_events[p->function] += events;
	m->true_us[p->function] += us;
	take_time_samples(m, p->function);
	run_agent(m);
}

static struct machine simulate(const struct scenario *s, GRand *rand)
{
	struct machine m = { s, rand, { s->interrupts, s->rate }, { .random = g_rand_int(rand) } };
	int n = s->phases[2].us > 0 ? 3 : 2;

	m.tap.gap = tap_draw(&m.tap);
	m.tap.rest = TAP_CERTAIN - m.tap.gap;
	pace_limit(&m.pace, &m.tap);
	pace_guess(&m.pace, s->interrupts ? 1e6 : 0);
	apply(&m);
	for (int i = 0; m.now_us < s->seconds * 1e6; i++) {
		const struct phase *p =
			&s->phases[s->in_order ? i % n : g_rand_int_range(rand, 0, n)];
		int slices = (int)ceil(p->us / (p->events_per_us > 0.1 ? 500 : 10000));

		for (int slice = 0; slice < slices; slice++)
			run_slice(&m, p, p->us / slices);
	}
	return m;
}

struct summary {
	double bias[FUNCTIONS], worst_total;       /* relative */
	double rates_covered, totals_covered;      /* the least over the functions */
	double picks, overflows, most_in_a_second; /* over the allowance */
};

static struct summary run_trials(const char *name, struct scenario s)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	double rates[FUNCTIONS] = { 0 }, totals[FUNCTIONS] = { 0 }, sums[FUNCTIONS] = { 0 },
	       truths[FUNCTIONS] = { 0 };
	struct summary o = { .rates_covered = 1, .totals_covered = 1 };

	for (int trial = 0; trial < s.trials; trial++) {
		struct machine m = simulate(&s, rand);
		double all = 0, truly = 0;

		for (int f = 0; f < FUNCTIONS; f++) {
			const struct total *t = m.totals[f];
			struct estimate rate = estimate_event_ratio(t, 1, 0);
			struct estimate total = estimate_total(&t[1]);
			double true_rate = m.true_events[f] / m.true_us[f];

			rates[f] += rate.status != ESTIMATE_OK ||
				    (rate.low <= true_rate && true_rate <= rate.high);
			totals[f] +=
				total.low <= m.true_events[f] && m.true_events[f] <= total.high;
			sums[f] += total.value;
			truths[f] += m.true_events[f];
			all += total.value;
			truly += m.true_events[f];
		}
		o.worst_total = fmax(o.worst_total, fabs(all / truly - 1));
		o.picks += m.picks / (s.rate * s.seconds * s.trials);
		o.overflows += m.overflows / (s.rate * s.seconds * s.trials);
		o.most_in_a_second = fmax(o.most_in_a_second, m.most_in_a_second / s.rate);
	}
	for (int f = 0; f < FUNCTIONS; f++) {
		o.bias[f] = truths[f] > 0 ? sums[f] / truths[f] - 1 : sums[f];
		o.rates_covered = fmin(o.rates_covered, rates[f] / s.trials);
		o.totals_covered = fmin(o.totals_covered, totals[f] / s.trials);
	}
	print_message(
		"%s: covers %.1f%% of rates, %.1f%% of totals; bias %+.1f%% %+.1f%%, worst total %.1f%%; "
		"over the allowance: picks %.2f, at most %.1f; overflows %.1f\n",
		name, 100 * o.rates_covered, 100 * o.totals_covered, 100 * o.bias[0],
		100 * o.bias[1], 100 * o.worst_total, o.picks, o.most_in_a_second, o.overflows);
	assert_true(o.rates_covered >= LEAST_COVERAGE && o.totals_covered >= LEAST_COVERAGE);
	return o;
}

static void calls_in_random_order_get_their_own_counts(void **state)
{
	for (int interrupts = 0; interrupts < 2; interrupts++) {
		double scale = interrupts ? 100 : 1;
		struct summary o =
			run_trials(interrupts ? "random calls, hardware" : "random calls",
				   (struct scenario){ { { 0, 400, 0.4 * scale },
							{ 1, 400, 0.05 * scale },
							{ 2, 400, 0 } },
						      false,
						      interrupts,
						      100,
						      4,
						      200 });

		assert_near(o.bias[0], 0, 0.01);
		assert_near(o.bias[1], 0, 0.03);
		assert_true(o.bias[2] == 0);
		assert_near(o.picks, 1.1, 0.2);
	}
}

static void bursts_and_silence_both_get_their_totals(void **state)
{
	static const double burst_ms[] = { 5, 50, 500 };

	for (size_t i = 0; i < G_N_ELEMENTS(burst_ms); i++) {
		g_autofree char *name = g_strdup_printf("bursts of %g ms", burst_ms[i]);
		struct summary o =
			run_trials(name, (struct scenario){ { { 0, 1000 * burst_ms[i], 0.5 },
							      { 1, 9000 * burst_ms[i], 0.001 } },
							    true,
							    false,
							    200,
							    10,
							    60 });

		assert_true(o.worst_total < 0.05);
		assert_near(o.bias[0], 0, 0.005);
		assert_near(o.bias[1], 0, 0.06);
		assert_true(o.picks < 1.15);
	}
}

static void bursts_of_a_hardware_event_get_their_total(void **state)
{
	struct summary o = run_trials(
		"hardware bursts",
		(struct scenario){
			{ { 0, 50000, 100 }, { 1, 450000, 0.1 } }, true, true, 200, 10, 200 });

	assert_true(o.worst_total < 0.05);
	assert_near(o.bias[0], 0, 0.01);
	assert_true(o.overflows < 2.5);
}

static void the_agents_low_rate_is_unbiased_too(void **state)
{
	struct summary o = run_trials(
		"19 a second",
		(struct scenario){
			{ { 0, 20000, 0.5 }, { 1, 1500000, 0.002 } }, false, false, 19, 60, 200 });

	assert_near(o.bias[0], 0, 0.01);
	assert_near(o.bias[1], 0, 0.03);
	assert_true(o.picks < 1.15);
}

/* With a fixed, even period, one of the two would get every sample. */
static void a_rhythm_cannot_hide_from_the_period(void **state)
{
	struct summary o = run_trials(
		"a rhythm",
		(struct scenario){
			{ { 0, 160, 0.1 }, { 1, 160, 0.1 } }, true, false, 100, 3, 100 });

	assert_near(o.bias[0], 0, 0.02);
	assert_near(o.bias[1], 0, 0.02);
}

static void a_storm_passes_the_allowance_only_for_a_moment(void **state)
{
	for (int interrupts = 0; interrupts < 2; interrupts++) {
		struct summary o =
			run_trials(interrupts ? "a storm, hardware" : "a storm",
				   (struct scenario){ { { 1, 1e7, 0.0001 },
							{ 0, 1e7, interrupts ? 1000 : 2 } },
						      true,
						      interrupts,
						      100,
						      20,
						      20 });

		assert_true(o.most_in_a_second < 3.5);
		assert_true(o.overflows < (interrupts ? 1 : 32));
		assert_near(o.bias[0], 0, 0.01);
	}
}

/* Counts that are Poisson and no better, down to a single sample of time. */
static void intervals_cover_the_truth_however_few_the_samples(void **state)
{
	static const double means[] = { 0.2, 2, 8, 30, 1000 };
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	double least = 1, with_plenty = 0;

	for (size_t a = 0; a < G_N_ELEMENTS(means); a++) {
		for (size_t b = 1; b < G_N_ELEMENTS(means); b++) {
			double covered = 0, truth = 7 * means[a] / (3 * means[b]);

			for (int trial = 0; trial < 4000; trial++) {
				uint64_t n = random_poisson(rand, means[a]),
					 m = random_poisson(rand, means[b]);
				struct total t[] = { { m, 3.0 * (double)m, 9.0 * (double)m, 3 },
						     { n, 7.0 * (double)n, 49.0 * (double)n, 7 } };
				struct estimate e = estimate_event_ratio(t, 1, 0);

				assert_int_equal(e.status == ESTIMATE_OK,
						 m >= ESTIMATE_MIN_SAMPLES || (m && !n));
				/* A null is no miss. */
				covered += e.status != ESTIMATE_OK ||
					   (e.low <= truth && truth <= e.high);
			}
			least = fmin(least, covered / 4000);
			with_plenty = covered / 4000;
		}
	}
	print_message("Poisson counts: covers at least %.1f%%, and %.1f%% with plenty\n",
		      100 * least, 100 * with_plenty);
	assert_true(least >= 0.94 && with_plenty < 0.965);
}

static void intervals_cover_a_formula_that_is_no_plain_ratio(void **state)
{
	static const double means[] = { 2000, 300, 40, 900 }; /* time, a, b, c */
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	g_autoptr(Formula) f = NULL;
	struct error err;
	int covered = 0, trials = 2000;

	assert_int_equal(formula_parse("(a - 2 * b) / c", &f, &err), 0);
	for (int trial = 0; trial < trials; trial++) {
		struct total t[G_N_ELEMENTS(means)] = { 0 };

		for (size_t q = 0; q < G_N_ELEMENTS(means); q++) {
			uint64_t n = random_poisson(rand, means[q]);

			t[q] = (struct total){ n, 10.0 * (double)n, 100.0 * (double)n, 10 };
		}

		struct estimate e = estimate_from_events(t, f, t[0].sum);
		covered += e.status == ESTIMATE_OK && e.low <= 220.0 / 900 && 220.0 / 900 <= e.high;
	}
	assert_near((double)covered / trials, 0.96, 0.025);
}

static void interrupts_that_are_late_or_missing_are_noticed(void **state)
{
	struct tap t = { .period = 1000, .interrupt_period = 1000, .overflows = 40, .late = 2 };

	assert_false(pace_is_faithless(&t, 40500));
	assert_true(pace_is_faithless(&t, 200000));
	t.late = 30;
	assert_true(pace_is_faithless(&t, 40500));
}

RUN_TESTS(TEST(calls_in_random_order_get_their_own_counts),
	  TEST(bursts_and_silence_both_get_their_totals),
	  TEST(bursts_of_a_hardware_event_get_their_total),
	  TEST(the_agents_low_rate_is_unbiased_too), TEST(a_rhythm_cannot_hide_from_the_period),
	  TEST(a_storm_passes_the_allowance_only_for_a_moment),
	  TEST(intervals_cover_the_truth_however_few_the_samples),
	  TEST(intervals_cover_a_formula_that_is_no_plain_ratio),
	  TEST(interrupts_that_are_late_or_missing_are_noticed))
