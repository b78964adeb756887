/* The budget and the memory limit, against hosts whose costs are known. */
#include "agent/overhead/governor.h"
#include "agent/overhead/room.h"

#include "tests/unit/fixtures.h"

#define BUDGET 0.01 /* cores: 0.5% of two */
#define INTERVAL 10
#define MIB (UINT64_C(1) << 20)

struct host {
	double forks, faults; /* a second */
	double names;         /* CPU seconds in each interval */
	double mappings;      /* a second, without forks */
};

/* Returns the interval's cost over the budget. Windows cost more as they get fewer and colder. */
static double run(struct governor *g, struct host h)
{
	struct costs c = {
		INTERVAL,
		INTERVAL * (2e-4 + 2 * 60e-6 * g->rate * (1 + 50 / (50 + g->rate))),
		h.names,
		{ g->shed[FEATURE_TRACKING] ? 0 : INTERVAL * (h.forks * 20e-6 + h.mappings * 3e-6),
		  g->shed[FEATURE_COUNTING] ? 0 : INTERVAL * h.faults * 20e-9 },
		{ INTERVAL * h.forks, INTERVAL * h.faults },
	};

	governor_judge(g, &c);
	return costs_total(&c) / INTERVAL / BUDGET;
}

static void the_first_rate_is_one_that_the_budget_should_allow(void **state)
{
	assert_near(governor_new(BUDGET, 4000, 1e-4).rate, 75, 1);
	assert_near(governor_new(BUDGET, 19, 1e-4).rate, 19, 0);
	assert_near(governor_new(0, 4000, 1e-4).rate, 4000, 0);
}

static void a_rate_far_too_high_fits_by_the_third_interval_and_stays(void **state)
{
	struct governor g = governor_new(BUDGET, 4000, 0);

	assert_true(run(&g, (struct host){ 0 }) > 40);
	run(&g, (struct host){ 0 });

	double settled = g.rate;
	for (int i = 0; i < 20; i++)
		assert_near(run(&g, (struct host){ 0 }), 0.75, 0.2);
	assert_near(g.rate, settled, 0);
}

static void the_rate_recovers_when_the_cost_has_gone(void **state)
{
	struct governor g = governor_new(BUDGET, 30, 0);

	for (int i = 0; i < 20; i++)
		run(&g, (struct host){ .names = 0.08 });
	assert_true(g.rate < 10);
	for (int i = 0; i < 10; i++)
		assert_true(run(&g, (struct host){ 0 }) < 1);
	assert_true(g.rate > 20);
}

static void reading_a_new_program_draws_on_unspent_budget_but_not_for_ever(void **state)
{
	struct governor g = governor_new(BUDGET, 19, 0);

	run(&g, (struct host){ .names = 0.2 });
	assert_near(g.rate, 19, 0);
	run(&g, (struct host){ .names = 0.2 });
	run(&g, (struct host){ .names = 0.2 });
	assert_true(g.rate < 19);
}

static void the_costliest_feature_is_shed_and_comes_back_after_the_storm(void **state)
{
	struct governor g = governor_new(BUDGET, 19, 0);
	struct host storm = { .forks = 2000, .faults = 100000 };

	assert_true(run(&g, storm) > 4);
	assert_true(g.shed[FEATURE_TRACKING] && !g.shed[FEATURE_COUNTING]);
	for (int i = 0; i < 30; i++)
		assert_true(run(&g, storm) < 1);
	assert_near(g.rate, 19, 0);
	run(&g, (struct host){ .forks = 20 });
	assert_false(g.shed[FEATURE_TRACKING]);

	run(&g, (struct host){ .faults = 1e6 });
	assert_true(!g.shed[FEATURE_TRACKING] && g.shed[FEATURE_COUNTING]);
}

static void a_build_keeps_its_names_if_shedding_the_counting_of_faults_is_enough(void **state)
{
	struct governor g = governor_new(BUDGET, 19, 0);

	run(&g, (struct host){ .forks = 200, .faults = 140000 });
	assert_true(!g.shed[FEATURE_TRACKING] && g.shed[FEATURE_COUNTING]);
}

static void a_shed_feature_is_tried_again_in_the_end(void **state)
{
	struct governor g = governor_new(BUDGET, 19, 0);
	int over = 0;

	for (int i = 0; i < 130; i++)
		over += run(&g, (struct host){ .forks = 2000 }) > 1;
	assert_int_equal(over, 3);
}

static void a_feature_that_is_shed_again_at_once_stays_off_longer_each_time(void **state)
{
	struct governor g = governor_new(BUDGET, 19, 0);
	int over = 0;

	for (int i = 0; i < 130; i++)
		over += run(&g, (struct host){ .mappings = 1e5 }) > 1;
	assert_int_equal(over, 7);
}

static void an_interval_that_runs_far_over_ends_early(void **state)
{
	struct governor g = governor_new(BUDGET, 19, 0);

	assert_true(governor_is_alarmed(&g, &(struct costs){ 1, .features = { 0.05 } }, INTERVAL));
	assert_false(governor_is_alarmed(&g, &(struct costs){ 1, .by_rate = 0.02 }, INTERVAL));
	assert_false(governor_is_alarmed(&g, &(struct costs){ 1, .names = 0.2 }, INTERVAL));
}

static void caches_give_way_near_the_memory_limit_and_grow_back(void **state)
{
	struct room r = room_new(64 * MIB, 24 * MIB);

	assert_int_equal(r.cache_bytes, 24 * MIB);
	assert_true(room_adapt(&r, 60 * MIB, 10 * MIB));
	assert_int_equal(r.cache_bytes, 5 * MIB);
	assert_true(room_adapt(&r, 50 * MIB, 5 * MIB));
	assert_int_equal(r.cache_bytes, 5 * MIB);
	assert_true(room_adapt(&r, 60 * MIB, MIB));
	assert_false(room_adapt(&r, 60 * MIB, MIB));
	for (int i = 0; i < 6; i++)
		room_adapt(&r, 40 * MIB, MIB);
	assert_int_equal(r.cache_bytes, 24 * MIB);
}

RUN_TESTS(TEST(a_build_keeps_its_names_if_shedding_the_counting_of_faults_is_enough),
	  TEST(a_feature_that_is_shed_again_at_once_stays_off_longer_each_time),
	  TEST(the_first_rate_is_one_that_the_budget_should_allow),
	  TEST(a_rate_far_too_high_fits_by_the_third_interval_and_stays),
	  TEST(the_rate_recovers_when_the_cost_has_gone),
	  TEST(reading_a_new_program_draws_on_unspent_budget_but_not_for_ever),
	  TEST(the_costliest_feature_is_shed_and_comes_back_after_the_storm),
	  TEST(a_shed_feature_is_tried_again_in_the_end),
	  TEST(an_interval_that_runs_far_over_ends_early),
	  TEST(caches_give_way_near_the_memory_limit_and_grow_back))
