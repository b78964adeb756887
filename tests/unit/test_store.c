/* The store, through the queries, so that the same tests can hold any engine to its interface. */
#include <sqlite3.h>

#include "tests/unit/fixtures.h"

#define FAULTS "metrics.faults_per_ms."
#define SAMPLE(...) ((struct fixture_sample){ __VA_ARGS__ })

static struct batch *usual_batch(const char *host, uint64_t sequence)
{
	struct batch *b = fixture_batch(host, sequence);

	fixture_add(b, 30, SAMPLE(IN_PARSE, .counts = { 30 }));
	fixture_add(b, 10, SAMPLE(IN_PARSE_FAULT, .counts = { 30 }));
	fixture_add(b, 4, SAMPLE(IN_PARSE, .verdict = VERDICT_CROSSED, .counts = { 10 }));
	fixture_add(b, 30, SAMPLE(IN_RENDER));
	fixture_add(b, 6, SAMPLE(IN_RENDER, .verdict = VERDICT_SWITCHED));
	fixture_add(b, 17,
		    SAMPLE(IN_NAMELESS, SERVICE_DB, VERDICT_CROSSED_MODULE, .counts = { 5 }));
	fixture_add(b, 3, SAMPLE(IN_KERNEL_THREAD, SERVICE_DB));
	return b;
}

static struct store *usual_store(void)
{
	struct store *store = fixture_empty_store();

	fixture_store(store, usual_batch("web-1", 0));
	return store;
}

static double samples_for(struct store *store, const char *params)
{
	json_auto_t *answer = fixture_answer(store, "report", params);

	return number_in(answer, "samples");
}

static void a_function_has_its_kernel_time_and_only_its_kept_windows(void **state)
{
	g_autoptr(Store) store = usual_store();
	json_auto_t *a = fixture_answer(store, "report", "");

	assert_string_equal(string_in(a, "rows.0.function"), "parse");
	assert_string_equal(string_in(a, "rows.0.module"), "api");
	assert_near(number_in(a, "rows.0.share"), 0.44, 1e-9);
	assert_near(number_in(a, "rows.0.cpu_seconds"), 0.088, 1e-9);
	assert_near(number_in(a, "rows.0.kernel_share"), 10.0 / 44, 1e-9);
	assert_near(number_in(a, "rows.0.windows"), 40, 0);
	assert_near(number_in(a, "rows.0." FAULTS "value"), 300, 1e-6);
	assert_true(json_is_false(json_at(a, "rows.0." FAULTS "blurred")));
	assert_near(number_in(a, "windows.rejected.switched"), 6, 0);
	assert_near(number_in(a, "windows.crossed"), 21, 0);
	assert_string_equal(string_in(a, "rows.3.function"), "clear_page");
}

static void what_is_unknown_is_null_with_its_reason(void **state)
{
	g_autoptr(Store) store = usual_store();
	json_auto_t *a = fixture_answer(store, "report", "");

	assert_true(json_is_null(json_at(a, "rows.0.metrics.ipc.value")));
	assert_string_equal(string_in(a, "rows.0.metrics.ipc.reason"), "no PMU");
	assert_string_equal(string_in(a, "rows.2.function"), "libz.so+0x1234");
	assert_true(json_is_null(json_at(a, "rows.2." FAULTS "value")));
	assert_contains(string_in(a, "rows.2." FAULTS "reason"), "fewer than 5 windows");
}

static void coarser_rows_use_crossed_windows_too(void **state)
{
	g_autoptr(Store) store = usual_store();
	json_auto_t *services = fixture_answer(store, "report", "by=service");
	json_auto_t *modules = fixture_answer(store, "report", "by=module");

	assert_near(number_in(services, "rows.0." FAULTS "value"), (40 * 300 + 4 * 100) / 74.0,
		    1e-6);
	assert_near(number_in(services, "rows.1." FAULTS "value"), 17 * 50 / 20.0, 1e-6);
	assert_true(json_is_false(json_at(services, "rows.1." FAULTS "blurred")));
	assert_string_equal(string_in(modules, "rows.1.module"), "libz.so");
	assert_true(json_is_true(json_at(modules, "rows.1." FAULTS "blurred")));
}

static void leaves_and_stacks_include_the_kernel(void **state)
{
	g_autoptr(Store) store = usual_store();
	json_auto_t *leaves = fixture_answer(store, "report", "by=leaf&sort=leaf");
	json_auto_t *stacks = fixture_answer(store, "report", "by=stack&function=parse");

	assert_string_equal(string_in(leaves, "rows.0.leaf"), "clear_page");
	assert_string_equal(string_in(leaves, "rows.0.module"), "[kernel]");
	assert_near(number_in(leaves, "rows.0.samples"), 13, 0);
	assert_true(json_is_true(json_at(leaves, "rows.0." FAULTS "blurred")));
	assert_int_equal(json_array_size(json_at(stacks, "rows")), 2);
	assert_string_equal(string_in(stacks, "rows.1.stack.0"), "main");
	assert_string_equal(string_in(stacks, "rows.1.stack.2"), "clear_page");
}

static void blur_is_judged_against_the_thread_not_its_service(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = fixture_batch("web-1", 0);

	fixture_add(b, 66, SAMPLE(IN_PARSE));
	fixture_add(b, 14, SAMPLE(IN_PARSE, .verdict = VERDICT_CROSSED));
	fixture_add(b, 20, SAMPLE(IN_MAIN, .verdict = VERDICT_CROSSED));
	fixture_add(b, 900, SAMPLE(IN_RENDER, .thread = 1));
	fixture_store(store, b);

	json_auto_t *a = fixture_answer(store, "report", "");
	assert_true(json_is_false(json_at(a, "rows.0." FAULTS "blurred")));
	assert_string_equal(string_in(a, "rows.1.function"), "parse");
	assert_true(json_is_true(json_at(a, "rows.1." FAULTS "blurred")));
}

static void many_switches_mark_a_figure_and_then_void_it(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = fixture_batch("web-1", 0);

	fixture_add(b, 150, SAMPLE(IN_PARSE));
	fixture_add(b, 50, SAMPLE(IN_PARSE, .verdict = VERDICT_SWITCHED));
	fixture_add(b, 10, SAMPLE(IN_RENDER, SERVICE_DB));
	fixture_add(b, 90, SAMPLE(IN_RENDER, SERVICE_DB, VERDICT_SWITCHED));
	fixture_store(store, b);

	json_auto_t *a = fixture_answer(store, "report", "by=service");
	assert_true(json_is_true(json_at(a, "rows.0." FAULTS "blurred")));
	assert_near(number_in(a, "rows.0." FAULTS "coverage"), 0.75, 1e-9);
	assert_contains(string_in(a, "rows.1." FAULTS "reason"), "seldom run");
}

static void hosts_add_up_by_their_time_whatever_their_rates_and_windows(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *slow = fixture_batch("slow", 0), *fast = fixture_batch("fast", 0);

	/* A second each: 100 faults per ms in long windows, mostly crossed, and 500 in short ones.
	 */
	fixture_add(slow, 5,
		    SAMPLE(IN_PARSE, .counts = { 40 }, .period_us = 50000, .net_ns = 400000));
	fixture_add(slow, 15, SAMPLE(IN_PARSE, .verdict = VERDICT_CROSSED, .period_us = 50000));
	fixture_add(slow, 20, SAMPLE(IN_RENDER, .period_us = 50000));
	fixture_add(fast, 500, SAMPLE(IN_PARSE, .counts = { 25 }, .net_ns = 50000));
	fixture_store(store, slow);
	fixture_store(store, fast);

	json_auto_t *a = fixture_answer(store, "report", "");
	assert_near(number_in(a, "rows.0." FAULTS "value"), 300, 1e-6);
	assert_near(number_in(a, "rows.0.share"), 2.0 / 3, 1e-9);
}

static void a_metric_comes_from_the_hosts_that_count_it_and_says_so(void **state)
{
	g_autoptr(Store) store = usual_store();
	struct batch *b = fixture_batch("metal", 0);

	*ARRAY_AT(b->groups, struct batch_group, 0) = (struct batch_group){
		3, { "cycles", "instructions", "branches" }, { { 5000, 0 }, { 1000, 0 } }, 1, ""
	};
	g_array_set_size(b->missing, 0);
	fixture_add(b, 44, SAMPLE(IN_PARSE, .counts = { 205000, 301000, 70 }));
	fixture_store(store, b);

	json_auto_t *a = fixture_answer(store, "report", "sort=ipc");
	assert_near(number_in(a, "rows.0.metrics.ipc.value"), 1.5, 1e-9);
	assert_near(number_in(a, "rows.0.metrics.ipc.coverage"), 0.5, 1e-9);
	assert_near(number_in(a, "rows.0.metrics.branches_per_ms.value"), 700, 1e-6);
	assert_near(number_in(a, "rows.0." FAULTS "value"), 300, 1e-6);
}

static void a_resent_batch_is_stored_once_also_after_a_restart(void **state)
{
	for (int start = 0; start < 2; start++) {
		g_autoptr(Store) store = fixture_join_store("restarted");

		assert_int_equal(fixture_store(store, usual_batch("web-1", 0)), start == 1);
		assert_true(fixture_store(store, usual_batch("web-1", 0)));
		assert_near(samples_for(store, ""), 100, 0);
	}
}

static void a_newer_or_foreign_database_is_left_alone(void **state)
{
	const char *const cases[][3] = {
		{ "newer.db", "PRAGMA user_version = 99", "newer release" },
		{ "foreign.db", "PRAGMA application_id = 1", "another program's" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *path = scratch_path(cases[i][0]);
		struct store *store;
		struct error err;
		sqlite3 *db;

		assert_int_equal(store_open_sqlite(path, &store, &err), 0);
		store_close(store);
		sqlite3_open(path, &db);
		sqlite3_exec(db, cases[i][1], NULL, NULL, NULL);
		sqlite3_close(db);
		assert_true(store_open_sqlite(path, &store, &err) < 0);
		assert_contains(err.text, cases[i][2]);
	}
}

static void selects_by_label_and_time(void **state)
{
	g_autoptr(Store) store = usual_store();

	fixture_store(store, usual_batch("web-1", 1));
	fixture_store(store, usual_batch("x' OR 1=1 --", 0));
	assert_near(samples_for(store, "service=db"), 60, 0);
	assert_near(samples_for(store, "host=x' OR 1=1 --"), 100, 0);
	assert_near(samples_for(store, "label=host=~web-.*&label=service!=db"), 160, 0);
	assert_near(samples_for(store, "label=host=~web"), 0, 0);
	assert_near(samples_for(store, "label=host!~web-1|none"), 100, 0);
	assert_near(samples_for(store, "label=region!=eu"), 300, 0);
	assert_near(samples_for(store, "since=2027-01-15T08:00:10Z"), 100, 0);
	assert_near(samples_for(store, "until=2027-01-15T08:00:00.001Z"), 20, 0);
	assert_near(samples_for(store, "since=3595s"), 100, 0);
}

static void steps_split_rows_and_limit_each(void **state)
{
	g_autoptr(Store) store = usual_store();

	fixture_store(store, usual_batch("web-1", 6));

	json_auto_t *a = fixture_answer(store, "report", "step=1m&limit=1");
	json_auto_t *one = fixture_answer(store, "report", "function=render");

	assert_int_equal(json_array_size(json_at(a, "rows")), 2);
	assert_string_equal(string_in(a, "rows.1.time"), "2027-01-15T08:01:00Z");
	assert_string_equal(string_in(a, "until"), "2027-01-15T08:01:10Z");
	assert_near(number_in(a, "total_rows"), 8, 0);
	assert_string_equal(string_in(one, "rows.0.function"), "render(int)");
	assert_near(number_in(one, "rows.0.share"), 0.36, 1e-9);
}

static void a_wrong_question_names_its_mistake(void **state)
{
	const char *const cases[][2] = {
		{ "by=servce", "did you mean service?" },
		{ "sort=icp", "did you mean ipc?" },
		{ "limit=-1", "whole number" },
		{ "step=5", "needs a unit" },
		{ "since=yesterday", "cannot read the time" },
		{ "since=1m&until=2m", "not before" },
		{ "label=host", "write K=V" },
		{ "label=host=~(", "label: " },
		{ "host=a&host=b", "given twice" },
		{ "lmit=3", "did you mean limit?" },
	};
	g_autoptr(Store) store = usual_store();
	struct error err;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		assert_null(fixture_ask(store, "report", cases[i][0], &err));
		assert_contains(err.text, cases[i][1]);
	}
}

static void overhead_is_a_share_of_all_cpus(void **state)
{
	g_autoptr(Store) store = usual_store();
	json_auto_t *a = fixture_answer(store, "overhead", "service=db");
	json_auto_t *none = fixture_answer(store, "overhead", "host=other");

	assert_near(number_in(a, "total_percent"), 0.05, 1e-9);
	assert_string_equal(string_in(a, "records.0.method"), "estimated");
	assert_near(number_in(a, "records.0.count"), 380, 0);
	assert_true(json_is_null(json_at(a, "records.1.cpu")));
	assert_true(json_is_null(json_at(none, "total_percent")));
}

static void fleet_counts_gaps_and_drops_once(void **state)
{
	g_autoptr(Store) store = usual_store();
	struct batch *after_gap = usual_batch("web-1", 3), *late_start = usual_batch("web-2", 5);

	after_gap->batches_dropped = 1;
	after_gap->effective_rate = 99;
	late_start->batches_dropped = 5;
	batch_add_loss(late_start, "batch_dropped", 500, true);
	batch_add_loss(late_start, "process_events", 9, false);
	fixture_store(store, after_gap);
	fixture_store(store, late_start);

	json_auto_t *a = fixture_answer(store, "fleet", "");
	json_auto_t *report = fixture_answer(store, "report", "");
	json_auto_t *labels = fixture_answer(store, "labels", "host=web-2");

	assert_near(number_in(a, "hosts.0.batches"), 2, 0);
	assert_near(number_in(a, "hosts.0.batches_lost"), 2, 0);
	assert_near(number_in(a, "hosts.0.effective_rate"), 99, 0);
	assert_near(number_in(a, "hosts.1.batches_lost"), 5, 0);
	assert_near(number_in(report, "lost"), 500, 0);
	assert_near(number_in(report, "losses.process_events"), 9, 0);
	assert_int_equal(json_array_size(json_at(labels, "labels.host")), 1);
	assert_string_equal(string_in(labels, "labels.service.1"), "db");
}

RUN_TESTS(TEST(a_function_has_its_kernel_time_and_only_its_kept_windows),
	  TEST(what_is_unknown_is_null_with_its_reason), TEST(coarser_rows_use_crossed_windows_too),
	  TEST(leaves_and_stacks_include_the_kernel),
	  TEST(blur_is_judged_against_the_thread_not_its_service),
	  TEST(many_switches_mark_a_figure_and_then_void_it),
	  TEST(hosts_add_up_by_their_time_whatever_their_rates_and_windows),
	  TEST(a_metric_comes_from_the_hosts_that_count_it_and_says_so),
	  TEST(a_resent_batch_is_stored_once_also_after_a_restart),
	  TEST(a_newer_or_foreign_database_is_left_alone), TEST(selects_by_label_and_time),
	  TEST(steps_split_rows_and_limit_each), TEST(a_wrong_question_names_its_mistake),
	  TEST(overhead_is_a_share_of_all_cpus), TEST(fleet_counts_gaps_and_drops_once))
