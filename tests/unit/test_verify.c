/* doctor --verify must be able to say no. */
#include "cli/verify/advice.h"
#include "cli/verify/judge.h"
#include "cli/verify/skid.h"
#include "tests/unit/fixtures.h"

enum {
	IPC,
	BRANCH_MPKI,
	CACHE_MPKI,
	FAULTS_PER_MS
};
#define BRANCHES 1
#define CHASE 2

/* A host without the event for cache misses. */
static const struct truth truth = { {
	{ 0.3, 0, NAN, 0 },
	{ 0.8, 80, NAN, 0 },
	{ 0.01, 0, NAN, 0 },
	{ 5, 0, NAN, 0 },
	{ 1, 2, NAN, 500 },
} };

/* Each interval reaches `spread` of its value to either side. */
static json_t *figure_of(double value, double spread, bool blurred)
{
	if (isnan(value))
		return json_pack("{sn ss}", "value", "reason", "why");
	return json_pack("{sf sf sf sb}", "value", value, "low", value * (1 - spread), "high",
			 value * (1 + spread), "blurred", blurred);
}

static json_t *judge_by(enum trial trial, const struct truth *seen, double spread, bool blurred,
			const struct bounds *bounds)
{
	json_auto_t *report = json_pack("{s[]}", "rows");

	for (int k = 0; k < KERNELS; k++) {
		json_t *metrics = json_object();

		for (int m = 0; m < KERNEL_METRICS; m++)
			json_object_set_new(metrics, kernel_metrics[m],
					    figure_of(seen->values[k][m], spread, blurred));
		json_array_append_new(json_object_get(report, "rows"),
				      json_pack("{ss so}", "function", kernel_infos[k].function,
						"metrics", metrics));
	}
	return verify_judge(trial, report, bounds);
}

static json_t *judge(const struct truth *seen, const struct truth *after)
{
	return judge_by(TRIAL_WINDOWS, seen, 0, false, &(struct bounds){ truth, *after });
}

/* The run's "ok", when one IPC is off by this factor. */
static json_type ok_with(enum trial trial, double factor, double spread, bool blurred)
{
	struct truth seen = truth;

	seen.values[CHASE][IPC] *= factor;

	json_auto_t *run =
		judge_by(trial, &seen, spread, blurred, &(struct bounds){ truth, truth });
	return json_typeof(json_at(run, "ok"));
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

static void chance_excuses_windows_only_up_to_their_tolerance(void **state)
{
	assert_int_equal(ok_with(TRIAL_WINDOWS, 1.06, 0.02, false), JSON_TRUE);
	assert_int_equal(ok_with(TRIAL_WINDOWS, 1.08, 0.02, false), JSON_FALSE);
	assert_int_equal(ok_with(TRIAL_WINDOWS, 1.11, 0.5, false), JSON_FALSE);
}

static void event_samples_are_wrong_beyond_a_tenth_and_chance(void **state)
{
	assert_int_equal(ok_with(TRIAL_EVENTS, 1.09, 0, false), JSON_TRUE);
	assert_int_equal(ok_with(TRIAL_EVENTS, 0.88, 0, false), JSON_FALSE);
	assert_int_equal(ok_with(TRIAL_EVENTS, 0.88, 0.03, false), JSON_TRUE);
	assert_int_equal(ok_with(TRIAL_EVENTS, 0.8, 0.03, false), JSON_FALSE);
}

static void few_event_samples_prove_nothing_but_can_still_be_wrong(void **state)
{
	assert_int_equal(ok_with(TRIAL_EVENTS, 1, 0.3, false), JSON_NULL);
	assert_int_equal(ok_with(TRIAL_EVENTS, 0.1, 0.3, false), JSON_FALSE);
}

static void a_wrong_figure_for_short_calls_must_be_marked_as_blurred(void **state)
{
	assert_int_equal(ok_with(TRIAL_BLUR, 3, 0, true), JSON_TRUE);
	assert_int_equal(ok_with(TRIAL_BLUR, 3, 0, false), JSON_FALSE);
	assert_int_equal(ok_with(TRIAL_BLUR, 1, 0, false), JSON_TRUE);
}

static void a_counter_that_cannot_sample_gives_its_reason_and_fails_nothing(void **state)
{
	struct truth seen = truth;

	seen.values[BRANCHES][BRANCH_MPKI] = NAN;

	json_auto_t *run =
		judge_by(TRIAL_EVENTS, &seen, 0, false, &(struct bounds){ truth, truth });
	assert_true(json_is_true(json_at(run, "ok")));
	assert_near(number_in(run, "undecided"), 1, 0);
	assert_string_equal(string_in(run, "kernels.1.metrics.branch_mpki.reason"), "why");
}

static void a_kernel_that_short_calls_really_slow_is_not_held_against_events(void **state)
{
	struct bounds bounds = { truth, truth, .slowdown[CHASE] = 2 };
	struct truth seen = truth;

	seen.values[CHASE][IPC] /= 2;

	json_auto_t *slower = judge_by(TRIAL_EVENTS, &seen, 0, false, &bounds);
	seen.values[CHASE][IPC] *= 3;

	json_auto_t *faster = judge_by(TRIAL_EVENTS, &seen, 0, false, &bounds);
	assert_string_equal(string_in(slower, "kernels.2.metrics.ipc.verdict"), "undecided");
	assert_string_equal(string_in(faster, "kernels.2.metrics.ipc.verdict"), "wrong");
}

static void skid_leaves_out_the_events_that_other_kernels_really_have(void **state)
{
	static const double due[KERNELS] = { 0, 800, 0, 0, 200 },
			    seen[KERNELS] = { 50, 720, 30, 0, 200 };
	json_auto_t *report = json_pack("{s[]}", "rows");
	struct truth plain = { 0 };
	json_auto_t *none = verify_skid(BRANCHES, report, &plain);

	for (int k = 0; k < KERNELS; k++) {
		plain.signatures_per_s[k][BRANCHES] = due[k];
		json_array_append_new(json_object_get(report, "rows"),
				      json_pack("{ss sf s{sf}}", "function",
						kernel_infos[k].function, "cpu_seconds", 1.0,
						"weight:count", "value", seen[k]));
	}

	json_auto_t *skid = verify_skid(BRANCHES, report, &plain);
	assert_true(json_is_null(json_at(none, "value")));
	assert_near(number_in(skid, "value"), 0.1, 1e-9);
	assert_near(number_in(skid, "elsewhere"), 0.28, 1e-9);
}

static json_t *short_run(const char *engine, bool windows_ok, bool events_ok)
{
	return json_pack("{ss s{sb} s{sb}}", "engine", engine, "by_windows", "ok", windows_ok,
			 "by_events", "ok", events_ok);
}

static void each_estimator_is_judged_apart_and_on_the_recommended_engine(void **state)
{
	json_auto_t *runs = json_pack("[{ss sb} {ss sb}]", "engine", "pair", "ok", false, "engine",
				      "timer", "ok", true);
	json_auto_t *skids =
		json_pack("[oo]", short_run("pair", false, true), short_run("timer", true, false));
	json_auto_t *hides = json_pack("[o]", short_run("timer", false, true));
	json_auto_t *a = verify_estimators(runs, skids);
	json_auto_t *b = verify_estimators(runs, hides);
	json_auto_t *c = verify_estimators(runs, NULL);

	assert_true(json_is_true(json_at(a, "windows.ok")) &&
		    json_is_false(json_at(a, "events.ok")));
	assert_true(json_is_false(json_at(b, "windows.ok")) &&
		    json_is_true(json_at(b, "events.ok")));
	assert_true(json_is_null(json_at(c, "events.ok")));
}

RUN_TESTS(TEST(chance_excuses_windows_only_up_to_their_tolerance),
	  TEST(event_samples_are_wrong_beyond_a_tenth_and_chance),
	  TEST(few_event_samples_prove_nothing_but_can_still_be_wrong),
	  TEST(a_wrong_figure_for_short_calls_must_be_marked_as_blurred),
	  TEST(a_counter_that_cannot_sample_gives_its_reason_and_fails_nothing),
	  TEST(a_kernel_that_short_calls_really_slow_is_not_held_against_events),
	  TEST(skid_leaves_out_the_events_that_other_kernels_really_have),
	  TEST(each_estimator_is_judged_apart_and_on_the_recommended_engine),
	  TEST(one_wrong_kernel_fails_a_run_however_small_its_ipc),
	  TEST(a_neighbours_events_count_as_a_share_of_their_owners_rate),
	  TEST(a_missing_figure_fails_and_only_a_little_drift_is_allowed_for),
	  TEST(recommends_the_shortest_right_window_of_the_first_engine_that_has_one))
