/* From the formulas and groups that batches carry to the figures of a report. */
#include "base/text.h"
#include "collector/query/menu.h"
#include "tests/unit/fixtures.h"

/* A fixture's window is 0.1 ms, and stands for 2 ms. */
#define WINDOW_SECONDS 1e-4
#define PERIOD_SECONDS 2e-3
#define FIRST "rows.0.metrics."
#define COUNTS(...) ((const uint64_t[BATCH_MAX_COUNTERS]){ __VA_ARGS__ })

static struct batch *batch_of(const char *host, const char *cpu_model)
{
	struct batch *b = fixture_batch(host, 0);

	g_array_set_size(b->groups, 0);
	g_array_set_size(b->missing, 0);
	batch_add_label(b, b->labels, "cpu_model", cpu_model);
	return b;
}

static void add_group(struct batch *b, const char *core_type, double share, const char *counters)
{
	g_auto(GStrv) names = text_list(counters);
	struct batch_group g = { g_strv_length(names), .share = share, .core_type = core_type };

	for (uint32_t i = 0; i < g.n_counters; i++)
		g.names[i] = batch_text(b, names[i]);
	g_array_append_val(b->groups, g);
	if (*core_type)
		batch_add_label(b, batch_add_label_set(b), "core_type", core_type);
}

/* To the last group. Without counts, its counters did not run. */
static void add_windows(struct batch *b, unsigned int times, const uint64_t *counts)
{
	const struct batch_group *g = ARRAY_AT(b->groups, struct batch_group, b->groups->len - 1);

	while (times-- > 0) {
		struct batch_sample s = {
			.label_set = *g->core_type ? b->label_sets->len - 1 : SERVICE_API,
			.stack = IN_PARSE,
			.period_us = 2000,
			.group = b->groups->len - 1,
			.length_ns = counts ? 100000 + FIXTURE_PROBE_NS : 0,
			.first_count = b->counts->len,
			.verdict = counts ? VERDICT_KEPT : VERDICT_COUNTERS_STOPPED,
		};

		g_array_append_val(b->samples, s);
		g_array_append_vals(b->counts, counts, counts ? g->n_counters : 0);
	}
}

static void add_metric(struct batch *b, const char *name, const char *formula)
{
	struct batch_metric m = { batch_text(b, name), batch_text(b, formula), "", "", "" };

	g_array_append_val(b->metrics, m);
}

static void assert_null_because(json_t *answer, const char *path, const char *reason)
{
	assert_true(json_is_null(json_at(json_at(answer, path), "value")));
	assert_contains(string_in(json_at(answer, path), "reason"), reason);
}

static void a_batchs_formulas_are_columns_and_other_counters_are_rates(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = batch_of("a", "X");

	add_group(b, "", 1, "cycles,instructions,r1a8");
	add_windows(b, 100, COUNTS(4000, 1000, 7));
	add_metric(b, "idle", "100 * max(1 - instructions / cycles, 0)");
	ARRAY_AT(b->metrics, struct batch_metric, 0)->unit = "%";
	fixture_store(store, b);

	json_auto_t *a = fixture_report(store, "sort=idle");
	assert_near(number_in(a, FIRST "idle.value"), 75, 1e-9);
	assert_true(number_in(a, FIRST "idle.low") < 75 && number_in(a, FIRST "idle.high") > 75);
	assert_string_equal(string_in(a, "definitions.idle.unit"), "%");
	assert_near(number_in(a, FIRST "ipc.value"), 0.25, 1e-9);
	assert_near(number_in(a, FIRST "r1a8_per_ms.value"), 70, 1e-9);
	assert_false(fixture_has(a, "rows.0.metrics", "cycles_per_ms"));
	assert_null_because(a, FIRST "cache_mpki", MENU_NOT_ASKED);
}

/* One host has 0.2 s in one group. The other has 0.6 s in three, of which two count instructions.
 */
static struct store *rotating_store(void)
{
	struct store *store = fixture_empty_store();
	struct batch *steady = batch_of("steady", "X"), *rotating = batch_of("rotating", "X");

	add_group(steady, "", 1, "cycles,instructions,misses");
	add_windows(steady, 100, COUNTS(1000, 3000, 10));
	add_group(rotating, "", 1.0 / 3, "cycles,instructions");
	add_windows(rotating, 100, COUNTS(1000, 500));
	add_group(rotating, "", 1.0 / 3, "cycles,branch-misses,instructions");
	add_windows(rotating, 100, COUNTS(1000, 3, 1500));
	add_group(rotating, "", 1.0 / 3, "cycles,misses,cache-misses");
	add_windows(rotating, 100, COUNTS(1000, 50, 1));
	for (int i = 0; i < 2; i++) {
		struct batch *b = i ? steady : rotating;

		add_metric(b, "total", "misses");
		add_metric(b, "rate", "misses / duration_time");
		add_metric(b, "seconds", "duration_time");
		fixture_store(store, b);
	}
	return store;
}

static void hosts_with_unlike_numbers_of_groups_add_up_by_cpu_time(void **state)
{
	g_autoptr(Store) store = rotating_store();
	json_auto_t *a = fixture_report(store, "");

	assert_near(number_in(a, FIRST "ipc.value"), (0.2 * 3 + 0.6 * 1) / 0.8, 1e-9);
	assert_near(number_in(a, FIRST "rate.value"), (0.2 * 10 + 0.6 * 50) / 0.8 / WINDOW_SECONDS,
		    1e-3);
	assert_false(fixture_has(a, FIRST "ipc", "coverage") ||
		     fixture_has(a, FIRST "ipc", "formulas") ||
		     fixture_has(a, FIRST "ipc", "core_types"));
	assert_near(number_in(a, FIRST "branch_mpki.value"), 2, 1e-9);
	assert_near(number_in(a, FIRST "branch_mpki.coverage"), 0.75, 1e-9);
}

static void a_metric_never_takes_its_counters_from_two_groups(void **state)
{
	g_autoptr(Store) store = rotating_store();
	json_auto_t *a = fixture_report(store, "host=rotating");

	assert_null_because(a, FIRST "cache_mpki", "not in one group");
}

static void a_total_is_for_all_of_a_rows_time_and_adds_up(void **state)
{
	g_autoptr(Store) store = rotating_store();
	json_auto_t *all = fixture_report(store, ""), *each = fixture_report(store, "by=host");
	double per_count = PERIOD_SECONDS / WINDOW_SECONDS;

	assert_near(number_in(each, FIRST "total.value"), 300 * 50 * per_count, 1e-3);
	assert_near(number_in(each, "rows.1.metrics.total.value"), 100 * 10 * per_count, 1e-3);
	assert_near(number_in(all, FIRST "total.value"), (300 * 50 + 100 * 10) * per_count, 1e-3);
	assert_near(number_in(all, FIRST "seconds.value"), 0.8, 1e-9);
	/* 400 samples tell the time to about 10%. That widens the total, and not the rate. */
	assert_near(number_in(all, FIRST "seconds.high"), 0.88, 0.01);
	assert_true(number_in(each, FIRST "total.high") >
		    1.1 * number_in(each, FIRST "total.value"));
	assert_true(number_in(each, FIRST "rate.high") <
		    1.01 * number_in(each, FIRST "rate.value"));
}

static void unlike_cores_are_announced_and_can_be_told_apart(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = batch_of("a", "X");

	add_group(b, "cpu_core", 1, "cycles,instructions,page-faults");
	add_windows(b, 300, COUNTS(1000, 3000, 1));
	add_group(b, "cpu_atom", 1, "cycles,instructions,page-faults");
	add_windows(b, 100, COUNTS(1000, 1000, 1));
	fixture_store(store, b);

	json_auto_t *all = fixture_report(store, ""), *each = fixture_report(store, "by=core_type");
	assert_near(number_in(all, FIRST "ipc.value"), 2.5, 1e-9);
	assert_string_equal(string_in(all, FIRST "ipc.core_types.0"), "cpu_atom");
	assert_string_equal(string_in(all, FIRST "ipc.core_types.1"), "cpu_core");
	assert_false(fixture_has(all, FIRST "faults_per_ms", "core_types"));
	assert_string_equal(string_in(each, "rows.0.core_type"), "cpu_core");
	assert_near(number_in(each, FIRST "ipc.value"), 3, 1e-9);
	assert_near(number_in(each, "rows.1.metrics.ipc.value"), 1, 1e-9);
	assert_false(fixture_has(each, FIRST "ipc", "core_types"));
}

static void unlike_formulas_give_an_announced_mean_by_cpu_time(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *narrow = batch_of("a", "Narrow"), *wide = batch_of("b", "Wide");

	add_group(narrow, "", 1, "cycles,ops");
	add_windows(narrow, 100, COUNTS(1000, 2000));
	add_metric(narrow, "retiring", "ops / (4 * cycles)");
	add_group(wide, "", 1, "cycles,ops");
	add_windows(wide, 300, COUNTS(2000, 1600));
	add_metric(wide, "retiring", "ops / (8 * cycles)");
	fixture_store(store, narrow);
	fixture_store(store, wide);

	json_auto_t *a = fixture_report(store, "");
	assert_near(number_in(a, FIRST "retiring.value"), 0.25 * 0.5 + 0.75 * 0.1, 1e-9);
	assert_near(number_in(a, FIRST "retiring.formulas"), 2, 0);
	assert_string_equal(string_in(a, FIRST "retiring.core_types.1"), "Wide");
	assert_int_equal(json_array_size(json_at(a, "definitions.retiring.formulas")), 2);
}

static void a_division_by_zero_is_null_with_a_reason(void **state)
{
	static const char *const cases[][3] = {
		{ "ratio", "a / none", "division by zero: none did not count" },
		{ "sum", "1 + a / none", "division by zero" },
		{ "constant", "a / 0", "division by zero" },
		{ "either_sign", "a / (b - a + 1)", "cannot be told from zero" },
		{ "huge", "a * 1e300 * 1e300", "no finite number" },
	};
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = batch_of("a", "X");

	add_group(b, "", 1, "a,b,none");
	add_windows(b, 50, COUNTS(90, 100, 0));
	add_windows(b, 50, COUNTS(110, 100, 0));
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		add_metric(b, cases[i][0], cases[i][1]);
	add_metric(b, "negative", "a / (0 - b)");
	fixture_store(store, b);

	json_auto_t *a = fixture_report(store, "");
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_null_because(json_at(a, "rows.0.metrics"), cases[i][0], cases[i][2]);
	assert_near(number_in(a, FIRST "negative.value"), -1, 1e-9);
}

static void counters_that_never_ran_are_null_with_a_reason(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *held = batch_of("held", "X"), *brief = batch_of("brief", "X");
	struct batch_metric refused = { "big", "", "", "too few counters", "" };

	add_group(held, "", 1, "cycles,instructions");
	add_windows(held, 100, NULL);
	g_array_append_val(held->metrics, refused);
	add_group(brief, "", 0.5, "cycles,instructions");
	add_group(brief, "", 0.5, "page-faults");
	add_windows(brief, 50, COUNTS(1));
	fixture_store(store, held);
	fixture_store(store, brief);

	json_auto_t *a = fixture_report(store, "by=host");
	assert_null_because(a, FIRST "ipc", "seldom or never ran");
	assert_null_because(a, FIRST "big", "too few counters");
	assert_null_because(a, "rows.1.metrics.ipc", "ran in fewer than 5 of the windows");
	assert_null_because(a, "rows.1.metrics.big", MENU_NOT_ASKED);
}

static void a_formula_that_is_not_understood_costs_only_its_own_figure(void **state)
{
	g_autofree char *deep = g_strnfill(4000, '(');
	const char *const formulas[] = {
		"sqrt(cycles)",
		"cycles * #smt_on",
		"has_event(cycles)",
		deep,
		"\\",
		"\x1b[2J",
		"a+b+c+d+e+f+g+h+i+j+k+l+m+n+o+p+q",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(formulas); i++) {
		g_autoptr(Store) store = rotating_store();
		struct batch *b = batch_of("odd", "X");

		add_group(b, "", 1, "cycles,instructions,duration_time,cycles");
		add_windows(b, 10, COUNTS(1000, 9000, 1, 1));
		add_metric(b, "ipc", formulas[i]);
		add_metric(b, "fine", "instructions / cycles");
		fixture_store(store, b);

		json_auto_t *a = fixture_report(store, ""),
			    *own = fixture_report(store, "host=odd");
		assert_near(number_in(a, FIRST "ipc.value"), 1.5, 1e-9);
		assert_near(number_in(a, FIRST "ipc.coverage"), 400.0 / 410, 1e-9);
		assert_null_because(own, FIRST "ipc", "not understood");
		assert_near(number_in(own, FIRST "fine.value"), 9, 1e-9);
	}
}

static void a_metric_cannot_take_over_a_column_or_widen_reports_without_end(void **state)
{
	g_autoptr(Store) store = rotating_store();
	struct batch *b = batch_of("odd", "X");

	add_group(b, "", 1, "cycles");
	add_windows(b, 10, COUNTS(1000));
	add_metric(b, "share", "1000");
	while (b->metrics->len < BATCH_MAX_METRICS) {
		g_autofree char *name = g_strdup_printf("m%u", b->metrics->len);

		add_metric(b, name, "1");
	}
	fixture_store(store, b);

	json_auto_t *a = fixture_report(store, "by=host&sort=share"),
		    *few = fixture_report(store, "host=steady");
	assert_string_equal(string_in(a, "rows.0.host"), "rotating");
	assert_near(number_in(a, FIRST "ipc.value"), 1, 1e-9);
	assert_int_equal(json_array_size(json_at(a, "metrics")), MENU_MAX_COLUMNS);
	assert_true(json_is_true(json_at(a, "more_metrics")));
	assert_null(json_object_get(few, "more_metrics"));
}

RUN_TESTS(TEST(a_batchs_formulas_are_columns_and_other_counters_are_rates),
	  TEST(hosts_with_unlike_numbers_of_groups_add_up_by_cpu_time),
	  TEST(a_metric_never_takes_its_counters_from_two_groups),
	  TEST(a_total_is_for_all_of_a_rows_time_and_adds_up),
	  TEST(unlike_cores_are_announced_and_can_be_told_apart),
	  TEST(unlike_formulas_give_an_announced_mean_by_cpu_time),
	  TEST(a_division_by_zero_is_null_with_a_reason),
	  TEST(counters_that_never_ran_are_null_with_a_reason),
	  TEST(a_formula_that_is_not_understood_costs_only_its_own_figure),
	  TEST(a_metric_cannot_take_over_a_column_or_widen_reports_without_end))
