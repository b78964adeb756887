/* doctor --verify must be able to say no. */
#include "cli/verify/verify.h"
#include "tests/unit/fixtures.h"

enum {
	IPC,
	BRANCH_MPKI,
	CACHE_MPKI,
	FAULTS_PER_MS
};
#define CHASE 2

/* A host without the event for cache misses. */
static const struct truth truth = { {
	{ 0.3, 0, NAN, 0 },
	{ 0.8, 80, NAN, 0 },
	{ 0.01, 0, NAN, 0 },
	{ 5, 0, NAN, 0 },
	{ 1, 2, NAN, 500 },
} };

static json_t *judge(const struct truth *seen, const struct truth *after)
{
	json_auto_t *report = json_pack("{s[]}", "rows");
	json_t *run = json_object();

	for (int k = 0; k < KERNELS; k++) {
		json_t *metrics = json_object();

		for (int m = 0; m < KERNEL_METRICS; m++)
			json_object_set_new(
				metrics, kernel_metrics[m],
				isnan(seen->values[k][m])
					? json_pack("{sn ss}", "value", "reason", "why")
					: json_pack("{sf}", "value", seen->values[k][m]));
		json_array_append_new(json_object_get(report, "rows"),
				      json_pack("{ss so}", "function", kernel_infos[k].function,
						"metrics", metrics));
	}
	verify_judge(run, report, &truth, after);
	return run;
}

static void one_wrong_kernel_fails_a_run_however_small_its_ipc(void **state)
{
	struct truth seen = truth;
	json_auto_t *right = judge(&seen, &truth);

	seen.values[CHASE][IPC] *= 1.06;

	json_auto_t *wrong = judge(&seen, &truth);
	assert_true(json_is_true(json_at(right, "ok")));
	assert_null(json_object_get(json_at(right, "kernels.2.metrics"), "cache_mpki"));
	assert_true(json_is_false(json_at(wrong, "ok")));
	assert_near(number_in(wrong, "kernels.2.metrics.ipc.error"), 0.06, 1e-9);
	assert_near(number_in(wrong, "worst_error"), 0.06, 1e-9);
}

static void a_neighbours_events_count_as_a_share_of_their_owners_rate(void **state)
{
	struct truth seen = truth;

	seen.values[0][FAULTS_PER_MS] = 40;

	json_auto_t *run = judge(&seen, &truth);
	assert_near(number_in(run, "kernels.0.metrics.faults_per_ms.error"), 0.08, 1e-9);
	assert_true(json_is_false(json_at(run, "ok")));
}

static void a_missing_figure_fails_and_only_a_little_drift_is_allowed_for(void **state)
{
	struct truth seen = truth, after = truth;

	after.values[4][FAULTS_PER_MS] = 540;
	seen.values[4][FAULTS_PER_MS] = 485;

	json_auto_t *drifting = judge(&seen, &after);
	after.values[4][FAULTS_PER_MS] = 600;
	seen.values[4][FAULTS_PER_MS] = 500;

	json_auto_t *wild = judge(&seen, &after);
	seen.values[1][BRANCH_MPKI] = NAN;

	json_auto_t *missing = judge(&seen, &truth);
	assert_true(json_is_true(json_at(drifting, "ok")));
	assert_near(number_in(drifting, "kernels.4.metrics.faults_per_ms.drift"), 40.0 / 520, 1e-9);
	assert_true(json_is_false(json_at(wild, "ok")) && json_is_true(json_at(wild, "unsteady")));
	assert_true(json_is_false(json_at(missing, "ok")));
	assert_string_equal(string_in(missing, "kernels.1.metrics.branch_mpki.reason"), "why");
}

static void recommends_the_shortest_right_window_of_the_first_engine_that_has_one(void **state)
{
	static const struct {
		const char *engine, *window;
		double ns;
		bool ok;
	} cases[] = {
		{ "module", "a", 20, false }, { "pair", "b", 20, true },
		{ "pair", "c", 5, false },    { "pair", "d", 10, true },
		{ "pair", "lucky", 2, true }, { "timer", "e", 1, true },
	};
	json_auto_t *runs = json_array();
	json_auto_t *none = verify_recommend(runs);

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		json_array_append_new(runs, json_pack("{ss ss sf sb}", "engine", cases[i].engine,
						      "window", cases[i].window, "window_ns",
						      cases[i].ns, "ok", cases[i].ok));

	json_auto_t *best = verify_recommend(runs);
	assert_true(json_is_null(none));
	assert_string_equal(string_in(best, "window"), "d");
}

RUN_TESTS(TEST(one_wrong_kernel_fails_a_run_however_small_its_ipc),
	  TEST(a_neighbours_events_count_as_a_share_of_their_owners_rate),
	  TEST(a_missing_figure_fails_and_only_a_little_drift_is_allowed_for),
	  TEST(recommends_the_shortest_right_window_of_the_first_engine_that_has_one))
