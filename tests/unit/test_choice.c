/* From batches with event samples to a report's choice of estimator, its callers and its counts. */
#include "collector/query/excerpt.h"
#include "tests/unit/fixtures.h"

#define FAULTS "rows.0.metrics.faults_per_ms."

static struct batch *sampled_batch(const char *host, const char *precision)
{
	struct batch *b = fixture_batch(host, 0);

	ARRAY_AT(b->groups, struct batch_group, 0)->ways[0] =
		(struct batch_way){ precision, NULL, 1 };
	batch_add_label(b, b->labels, "cpu_model", precision);
	return b;
}

static void add_events(struct batch *b, unsigned int times, uint32_t stack, double weight)
{
	while (times-- > 0)
		g_array_append_vals(b->events,
				    &(struct batch_event){ .stack = stack, .weight = weight }, 1);
}

/* parse has two seconds and render one. Their windows say 100 and 0 faults a millisecond. */
static void add_calls(struct batch *b, bool isolated)
{
	enum verdict half = isolated ? VERDICT_KEPT : VERDICT_CROSSED;

	fixture_add(b, 500, (struct fixture_sample){ IN_PARSE, .counts = { 10 } });
	fixture_add(b, 500,
		    (struct fixture_sample){ IN_PARSE_FAULT, .verdict = half, .counts = { 10 } });
	fixture_add(b, 500, (struct fixture_sample){ IN_RENDER, .verdict = half });
}

static struct store *store_with(const char *precision, bool isolated, double events_per_ms)
{
	struct store *store = fixture_empty_store();
	struct batch *b = sampled_batch("a", precision);

	add_calls(b, isolated);
	add_events(b, 1000, IN_PARSE, 2 * events_per_ms);
	fixture_store(store, b);
	return store;
}

static void assert_figure(json_t *answer, const char *estimator, double value, bool blurred)
{
	assert_string_equal(string_in(answer, FAULTS "estimator"), estimator);
	assert_near(number_in(answer, FAULTS "value"), value, 1e-6);
	assert_int_equal(json_is_true(json_at(answer, FAULTS "blurred")), blurred);
}

static void assert_refused(struct store *store, const char *params, const char *why)
{
	struct error err;

	assert_null(fixture_ask(store, "report", params, &err));
	assert_contains(err.text, why);
}

static void windows_serve_a_function_that_they_isolate(void **state)
{
	g_autoptr(Store) store = store_with(BATCH_EXACT, true, 103);
	json_auto_t *a = fixture_report(store, ""),
		    *forced = fixture_report(store, "estimator=events");

	assert_figure(a, "windows", 100, false);
	assert_true(json_is_true(json_at(a, FAULTS "cross_check.agrees")));
	assert_near(number_in(a, FAULTS "cross_check.value"), 103, 1e-6);
	assert_figure(forced, "events", 103, false);
	assert_string_equal(string_in(forced, FAULTS "cross_check.estimator"), "windows");
	assert_refused(store, "estimator=event", "events");
}

static void event_samples_serve_a_function_that_windows_blur(void **state)
{
	g_autoptr(Store) store = store_with(BATCH_EXACT, false, 150);
	json_auto_t *a = fixture_report(store, "sort=faults_per_ms"),
		    *forced = fixture_report(store, "estimator=windows");

	assert_figure(a, "events", 150, false);
	assert_false(fixture_has(a, "rows.0.metrics.faults_per_ms", "cross_check"));
	assert_figure(forced, "windows", 100, true);
	/* None seen in a second, where each would have stood for 300. */
	assert_true(number_in(a, "rows.1.metrics.faults_per_ms.value") == 0);
	assert_near(number_in(a, "rows.1.metrics.faults_per_ms.high"), 3.7 * 300 / 1000, 0.05);
}

static void a_counter_that_cannot_sample_leaves_the_blurred_figure_and_the_reason(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = sampled_batch("a", "X");

	ARRAY_AT(b->groups, struct batch_group, 0)->ways[0] =
		(struct batch_way){ NULL, "it is deaf" };
	add_calls(b, false);
	add_events(b, 1000, IN_PARSE, 1);
	fixture_store(store, b);

	json_auto_t *a = fixture_report(store, ""),
		    *forced = fixture_report(store, "estimator=events");
	assert_figure(a, "windows", 100, true);
	assert_string_equal(string_in(a, FAULTS "no_events"), "it is deaf");
	assert_string_equal(string_in(a, "events.page-faults.reason"), "it is deaf");
	assert_string_equal(string_in(forced, FAULTS "reason"), "it is deaf");
	assert_refused(store, "weight=faults", "it is deaf");
	assert_refused(store, "weight=cycles", "no PMU");
	assert_refused(store, "weight=page-fault", "page-faults");
}

static void too_few_of_either_give_null(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = sampled_batch("a", BATCH_EXACT);

	fixture_add(b, 2, (struct fixture_sample){ IN_PARSE });
	add_events(b, 100, IN_PARSE, 1);
	fixture_store(store, b);

	json_auto_t *a = fixture_report(store, "");
	assert_true(json_is_null(json_at(a, FAULTS "value")));
	assert_contains(string_in(a, FAULTS "no_events"), "too few samples of its time");
}

static void a_disagreement_is_on_its_row_and_in_the_fleet(void **state)
{
	g_autoptr(Store) store = store_with("interrupt", true, 150);
	struct batch *b = sampled_batch("b", BATCH_EXACT);
	struct error err;

	add_calls(b, true);
	add_events(b, 1000, IN_PARSE, 200);
	fixture_store(store, b);

	json_auto_t *a = fixture_report(store, "host=a"),
		    *fleet = fixture_ask(store, "fleet", "", &err);
	assert_figure(a, "windows", 100, false);
	assert_true(json_is_false(json_at(a, FAULTS "cross_check.agrees")));
	/* Two figures of none prove nothing, so render is not compared. */
	for (int i = 0; i < 2; i++) {
		json_t *model = json_array_get(json_at(fleet, "cross_checks"), (size_t)i);

		assert_string_equal(string_in(model, "cpu_model"), i ? "interrupt" : BATCH_EXACT);
		assert_int_equal(number_in(model, "metrics.faults_per_ms.compared"), 1);
		assert_int_equal(number_in(model, "disagreed"), i);
	}
	assert_string_equal(string_in(fleet, "cross_checks.1.disagreements.0.function"), "parse");
}

static void a_large_fleet_is_checked_on_the_latest_hosts_of_each_model(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	g_autoptr(GArray) excerpts = ARRAY_OF(struct excerpt);
	AUTO_SELECTION struct selection all;
	struct error err;

	/* 150 samples a second each. The one host of the rare model was seen long before. */
	for (int i = 0; i < 20; i++) {
		g_autofree char *host = g_strdup_printf("web.%d", i);
		struct batch *b = sampled_batch(host, i ? "common" : "rare");

		b->start_unix_ns += i ? 3600 * SECOND + i * MS : 0;
		add_calls(b, true);
		fixture_store(store, b);
	}
	selection_init(&all);

	struct question q = { store, &all };
	assert_int_equal(excerpts_choose(&q, 30000, excerpts, &err), 0);
	assert_int_equal(excerpts->len, 0);
	assert_int_equal(excerpts_choose(&q, 24000, excerpts, &err), 0);
	assert_int_equal(excerpts->len, 2);
	for (guint i = 0; i < 2; i++) {
		const struct excerpt *e = ARRAY_AT(excerpts, struct excerpt, i);
		json_auto_t *labels = json_pack("{ss ss}", "host", i ? "web.0" : "web.19",
						"cpu_model", i ? "rare" : "common");

		assert_int_equal(e->hosts, 1);
		assert_near((double)(e->selection.since_ns - FIXTURE_START_NS) / SECOND,
			    (i ? 10 : 3610) - 80, 0.1);
		assert_true(selection_matches(&e->selection, labels));
		json_object_set_new(labels, "host", json_string(i ? "web-0" : "web.18"));
		assert_false(selection_matches(&e->selection, labels));
	}
}

static void exact_events_win_a_disagreement(void **state)
{
	g_autoptr(Store) store = store_with(BATCH_EXACT, true, 150);
	json_auto_t *a = fixture_report(store, "");

	assert_figure(a, "events", 150, false);
	assert_true(json_is_false(json_at(a, FAULTS "cross_check.agrees")));
}

static void hosts_without_event_samples_are_not_mixed_into_their_ratio(void **state)
{
	g_autoptr(Store) store = store_with(BATCH_EXACT, false, 150);
	struct batch *older = fixture_batch("older", 0);

	add_calls(older, false);
	fixture_store(store, older);

	json_auto_t *a = fixture_report(store, ""), *all = fixture_report(store, "by=service");
	assert_figure(a, "events", 150, false);
	assert_near(number_in(a, FAULTS "coverage"), 0.5, 1e-9);
	assert_near(number_in(a, "events.page-faults.coverage"), 0.5, 1e-9);
	json_auto_t *counted = fixture_report(store, "weight=faults");
	assert_near(number_in(counted, "rows.0.weight:count.coverage"), 0.5, 1e-9);
	assert_string_equal(string_in(all, FAULTS "estimator"), "windows");
	assert_false(fixture_has(all, "rows.0.metrics.faults_per_ms", "cross_check"));
}

static void time_that_was_not_watched_is_in_no_rate_but_in_the_count(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = sampled_batch("a", BATCH_EXACT);

	fixture_add(b, 1000, (struct fixture_sample){ IN_PARSE, .verdict = VERDICT_SWITCHED });
	for (guint i = 0; i < 750; i++)
		ARRAY_AT(b->samples, struct batch_sample, i)->unwatched = true;
	add_events(b, 100, IN_PARSE, 50);
	fixture_store(store, b);

	json_auto_t *a = fixture_report(store, "weight=page-faults");
	assert_figure(a, "events", 10, false);
	assert_near(number_in(a, "rows.0.weight:count.value"), 20000, 1e-6);
}

static void a_focus_does_not_change_how_counts_are_scaled(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = sampled_batch("a", BATCH_EXACT);

	fixture_add(b, 12, (struct fixture_sample){ IN_PARSE });
	fixture_add(b, 88, (struct fixture_sample){ IN_RENDER });
	for (guint i = 0; i < 75; i++)
		ARRAY_AT(b->samples, struct batch_sample, 1 + i)->unwatched = true;
	add_events(b, 10000, IN_PARSE, 1);
	fixture_store(store, b);

	json_auto_t *a = fixture_report(store, "weight=faults&focus=parse");
	assert_near(number_in(a, "rows.0.weight:count.value"), 40000, 1e-6);
	/* A quarter was watched, going by 25 samples of 100. */
	assert_near(number_in(a, "rows.0.weight:count.high"), 40000 * 1.34, 400);
}

/* cycles are in both groups, and a function is busier in the turns of the second. */
static void a_ratio_uses_only_the_turns_that_have_both_counters(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = fixture_batch("a", 0);
	struct batch_group groups[] = {
		{ 2,
		  { "cycles", "instructions" },
		  .share = 0.5,
		  "",
		  .ways = { { "interrupt" }, { "precise-3" } } },
		{ 2,
		  { "cycles", "misses" },
		  .share = 0.5,
		  "",
		  .ways = { { "interrupt" }, { "precise-2" } } },
	};

	g_array_set_size(b->groups, 0);
	g_array_append_vals(b->groups, groups, 2);
	fixture_add(b, 400, (struct fixture_sample){ IN_PARSE, .verdict = VERDICT_SWITCHED });
	for (uint32_t i = 0; i < 400; i++) {
		uint32_t group = ARRAY_AT(b->samples, struct batch_sample, i)->group = i >= 100;
		struct batch_event pair[] = { { 0, 0, IN_PARSE, group, 0, 1000 },
					      { 0, 0, IN_PARSE, group, 1, 2500 } };

		g_array_append_vals(b->events, pair, 2);
	}
	fixture_store(store, b);

	json_auto_t *a = fixture_report(store, "");
	assert_near(number_in(a, "rows.0.metrics.ipc.value"), 2.5, 1e-9);
	assert_near(number_in(a, "events.instructions.value"), 400 * 2500, 1e-6);
	assert_string_equal(string_in(a, "events.instructions.precision.0"), "precise-3");
}

static void windows_with_many_events_make_up_for_those_that_overflows_spoilt(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = fixture_batch("a", 0);

	fixture_add(b, 100, (struct fixture_sample){ IN_PARSE, .counts = { 20 } });
	ARRAY_EACH(struct batch_sample, s, b->samples)
		s->hazard = BATCH_HAZARD_CERTAIN / 2;
	fixture_add(b, 100, (struct fixture_sample){ IN_PARSE, .verdict = VERDICT_INTERRUPTED });
	fixture_add(b, 200, (struct fixture_sample){ IN_PARSE });
	fixture_store(store, b);

	json_auto_t *a = fixture_report(store, "");
	assert_figure(a, "windows", 100, false);
	assert_int_equal(number_in(a, "windows.rejected.interrupted"), 100);
}

/* main calls parse itself, and also through render, which recurses. */
static struct store *store_with_callers(void)
{
	struct store *store = fixture_empty_store();
	struct batch *b = sampled_batch("a", BATCH_EXACT);
	uint32_t again = b->nodes->len, under_render = again + 1;

	g_array_append_vals(b->nodes,
			    (struct batch_node[]){ { IN_RENDER, 2, 20 }, { again, 1, 8 } }, 2);
	fixture_add(b, 300, (struct fixture_sample){ IN_PARSE_FAULT, .counts = { 3 } });
	fixture_add(b, 150, (struct fixture_sample){ under_render, .counts = { 3 } });
	fixture_add(b, 50, (struct fixture_sample){ again });
	add_events(b, 300, IN_PARSE, 100);
	add_events(b, 2, IN_NAMELESS, 100);
	fixture_store(store, b);
	return store;
}

static void inclusive_rows_have_their_callees_and_count_recursion_once(void **state)
{
	g_autoptr(Store) store = store_with_callers();
	json_auto_t *a = fixture_report(store, "inclusive="),
		    *render = fixture_report(store, "inclusive=true&function=render");
	json_auto_t *modules = fixture_report(store, "inclusive=1&by=module");
	json_auto_t *leaves = fixture_report(store, "inclusive=&by=leaf&sort=share:self");

	assert_int_equal(number_in(a, "total_rows"), 3);
	assert_string_equal(string_in(a, "rows.0.function"), "main");
	assert_true(number_in(a, "rows.0.share") == 1 && number_in(a, "rows.0.share:self") == 0);
	assert_figure(a, "events", 30.2, false);
	assert_int_equal(number_in(render, "rows.0.samples"), 200);
	assert_near(number_in(render, "rows.0.share:self"), 0.1, 1e-9);
	assert_figure(render, "events", 0, false);
	assert_int_equal(number_in(modules, "rows.0.samples"), 500);
	assert_string_equal(string_in(leaves, "rows.0.leaf"), "clear_page");
	assert_refused(store, "inclusive=&by=function,leaf", "not both");
	assert_refused(store, "inclusive=perhaps", "true or false");
}

static void inclusive_rows_are_limited_like_any_others(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = fixture_batch("a", 0);
	uint32_t stack = IN_MAIN;

	for (uint32_t i = 0; i < 1001; i++) {
		g_autofree char *service = g_strdup_printf("%u", i);

		g_array_append_vals(b->nodes, &(struct batch_node){ stack, b->functions->len }, 1);
		g_array_append_vals(b->functions, &(struct batch_function){ 0, 0x100000 + i, "" },
				    1);
		batch_add_label(b, batch_add_label_set(b), "service", service);
		stack = b->nodes->len - 1;
	}
	for (uint32_t i = 0; i < b->label_sets->len; i++)
		fixture_add(b, 1, (struct fixture_sample){ stack, i });
	fixture_store(store, b);
	assert_refused(store, "inclusive=&by=function,service&function=none", "1000000 rows");
}

static void a_focus_keeps_only_the_stacks_through_it(void **state)
{
	g_autoptr(Store) store = store_with_callers();
	json_auto_t *a = fixture_report(store, "focus=render"),
		    *none = fixture_report(store, "focus=rend");
	json_auto_t *forced = fixture_report(store, "focus=render&estimator=windows");

	assert_int_equal(number_in(a, "samples"), 200);
	assert_int_equal(number_in(a, "unfocused_samples"), 300);
	assert_string_equal(string_in(a, "rows.0.function"), "parse");
	assert_near(number_in(a, "rows.0.share"), 0.75, 1e-9);
	assert_figure(a, "events", 0, false);
	assert_figure(forced, "windows", 30, true);
	assert_int_equal(number_in(none, "total_rows"), 0);
	assert_refused(store, "focus=main&focus=render", "one function");
}

static void a_weight_counts_events_also_where_there_is_no_time(void **state)
{
	g_autoptr(Store) store = store_with_callers();
	json_auto_t *plain = fixture_report(store, ""), *a = fixture_report(store, "weight=faults");
	json_auto_t *stacks = fixture_report(store, "weight=faults&by=stack");

	assert_int_equal(number_in(plain, "total_rows"), 2);
	assert_string_equal(string_in(a, "weight"), "page-faults");
	assert_near(number_in(a, "rows.0.weight:count.value"), 30000, 1e-6);
	assert_string_equal(string_in(a, "rows.1.function"), "libz.so+0x1234");
	assert_true(number_in(a, "rows.1.samples") == 0 && number_in(a, "rows.1.share") == 0);
	assert_near(number_in(a, "events.page-faults.value"), 30200, 1e-6);
	assert_int_equal(number_in(stacks, "total_rows"), 2);
	assert_refused(store, "weight=faults&estimator=windows", "event samples");
}

RUN_TESTS(TEST(a_large_fleet_is_checked_on_the_latest_hosts_of_each_model),
	  TEST(a_focus_does_not_change_how_counts_are_scaled),
	  TEST(inclusive_rows_are_limited_like_any_others),
	  TEST(windows_serve_a_function_that_they_isolate),
	  TEST(event_samples_serve_a_function_that_windows_blur),
	  TEST(a_counter_that_cannot_sample_leaves_the_blurred_figure_and_the_reason),
	  TEST(too_few_of_either_give_null), TEST(a_disagreement_is_on_its_row_and_in_the_fleet),
	  TEST(exact_events_win_a_disagreement),
	  TEST(hosts_without_event_samples_are_not_mixed_into_their_ratio),
	  TEST(time_that_was_not_watched_is_in_no_rate_but_in_the_count),
	  TEST(a_ratio_uses_only_the_turns_that_have_both_counters),
	  TEST(windows_with_many_events_make_up_for_those_that_overflows_spoilt),
	  TEST(inclusive_rows_have_their_callees_and_count_recursion_once),
	  TEST(a_focus_keeps_only_the_stacks_through_it),
	  TEST(a_weight_counts_events_also_where_there_is_no_time))
