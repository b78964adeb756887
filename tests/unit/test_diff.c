#include "metrics/compare.h"
#include "tests/unit/fixtures.h"

#define FUNCTIONS 40
#define BATCHES 12
#define PERIOD_US 2000
#define AT "at=2027-01-15T08:00:12Z"

/* One side on one host: a second in each batch, with function i at 1 / (i + 1) of the first's. */
struct load {
	const char *host, *version, *module, *build;
	double traffic;       /* 1 if left out */
	double of[FUNCTIONS]; /* further factors; 1 if left out, and negative for none */
	double wobble;        /* of each function in each batch, relatively */
	double ipc;           /* of function 1; without it there are no counters */
	bool nameless, gappy;
};

static struct batch *empty_batch(const struct load *l, uint64_t sequence)
{
	static const struct batch_group counted = {
		2, { "instructions", "cycles" }, .share = 1, .core_type = ""
	};
	struct batch *b = fixture_batch(l->host ? l->host : "web", sequence);

	b->duration_ns = SECOND;
	b->start_unix_ns = FIXTURE_START_NS + (int64_t)sequence * SECOND;
	if (l->version)
		batch_add_label(b, b->labels, "version", l->version);
	if (l->ipc > 0) {
		*ARRAY_AT(b->groups, struct batch_group, 0) = counted;
		g_array_set_size(b->missing, 0);
	}
	*ARRAY_AT(b->modules, struct batch_module, 0) =
		(struct batch_module){ l->build ? l->build : "aa11",
				       l->module ? l->module : "api" };
	g_array_set_size(b->functions, 0);
	g_array_set_size(b->nodes, 0);
	for (uint32_t i = 0; i < FUNCTIONS; i++) {
		g_autofree char *name = g_strdup_printf("f%u", i);
		struct batch_function f = { 0, 0x100 + i,
					    l->nameless ? "" : g_intern_string(name) };

		g_array_append_val(b->functions, f);
		g_array_append_vals(b->nodes, &(struct batch_node){ i ? 0 : BATCH_NO_CALLER, i },
				    1);
	}
	return b;
}

static void add_side(struct store *store, GRand *rand, int side, struct load l)
{
	for (int n = 0; n < BATCHES; n++) {
		struct batch *b = empty_batch(&l, (uint64_t)side * BATCHES + (uint64_t)n);

		for (uint32_t i = 0; i < FUNCTIONS; i++) {
			double mean = 100.0 / (i + 1) * (l.traffic ? l.traffic : 1) *
				      (l.of[i] ? fmax(l.of[i], 0) : 1) *
				      exp(l.wobble * random_normal(rand));
			double ipc = i == 1 ? l.ipc : 2;

			for (uint64_t left = random_poisson(rand, mean); left > 0; left--)
				fixture_add(
					b, 1,
					(struct fixture_sample){
						i, .counts = { (uint64_t)(ipc *
									  g_rand_int_range(
										  rand, 900, 1100)),
							       1000 } });
		}
		if (l.gappy && n % 3 == 1)
			batch_free(b);
		else
			fixture_store(store, b);
	}
}

static struct store *two_sides(guint32 seed, struct load before, struct load after)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
	struct store *store = fixture_empty_store();

	add_side(store, rand, 0, before);
	add_side(store, rand, 1, after);
	return store;
}

static json_t *diff_of(struct load before, struct load after, const char *params)
{
	g_autoptr(Store) store = two_sides(1, before, after);

	return fixture_answer(store, "diff", params);
}

static json_t *row_of(json_t *answer, const char *function)
{
	json_t *row;
	size_t i;

	json_array_foreach(json_at(answer, "rows"), i, row) {
		if (strcmp(string_in(row, "function"), function) == 0)
			return row;
	}
	fail_msg("no row has %s", function);
	return NULL;
}

#define assert_verdict(answer, function, verdict)                                                  \
	assert_string_equal(string_in(row_of(answer, function), "verdict"), verdict)
#define assert_result(answer, result) assert_string_equal(string_in(answer, "result"), result)
#define PLAIN ((struct load){ 0 })

static void a_doubled_function_is_flagged_and_no_other(void **state)
{
	json_auto_t *a = diff_of(PLAIN, (struct load){ .of[2] = 2, .of[3] = 0.4 }, AT);

	assert_result(a, "regression");
	assert_string_equal(string_in(a, "rows.0.function"), "f2");
	assert_verdict(a, "f2", "more_cpu");
	assert_near(number_in(a, "rows.0.cores_before"), 100.0 / 3 * PERIOD_US / 1e6, 0.01);
	assert_true(number_in(a, "rows.0.change.low") < 1 &&
		    number_in(a, "rows.0.change.high") > 1);
	assert_false(json_is_true(json_at(a, "rows.1.regression")));
	assert_verdict(a, "f3", "less_cpu");
	assert_verdict(a, "f0", "unchanged");
	assert_verdict(a, "f39", "inconclusive");

	json_auto_t *lenient = diff_of(PLAIN, (struct load){ .of[2] = 2 }, AT "&threshold=120%");
	json_auto_t *other = diff_of(PLAIN, (struct load){ .of[2] = 2 }, AT "&function=f0");
	json_auto_t *caller =
		diff_of(PLAIN, (struct load){ .of[1] = 4 }, AT "&function=f0&inclusive=1");
	assert_result(lenient, "no_regression");
	assert_result(other, "no_regression");
	assert_result(caller, "regression");
}

/* Without a threshold to hide behind, and with batches that differ by far more than chance. */
static void few_of_a_hundred_equal_workloads_raise_an_alarm(void **state)
{
	static const char *const bases[] = { AT "&threshold=0", AT "&threshold=0&per=share",
					     AT "&threshold=0&work-before=1&work-after=1" };
	int alarms[G_N_ELEMENTS(bases)] = { 0 };

	for (guint32 seed = 0; seed < 100; seed++) {
		struct load load = { .traffic = 0.25, .wobble = 0.2 * (seed % 4) };
		g_autoptr(Store) store = two_sides(seed, load, load);

		for (size_t i = 0; i < G_N_ELEMENTS(bases); i++) {
			g_autofree char *params = g_strconcat(bases[i], "&limit=1", NULL);
			json_auto_t *a = fixture_answer(store, "diff", params);

			alarms[i] += strcmp(string_in(a, "result"), "regression") == 0;
		}
	}
	print_message("alarms by time, share and request: %d, %d, %d\n", alarms[0], alarms[1],
		      alarms[2]);
	assert_true(alarms[0] <= 5 && alarms[1] <= 5 && alarms[2] <= 5);
}

static void traffic_is_told_from_cost(void **state)
{
	struct load busy = { .traffic = 2 }, choked = { .traffic = 0.3, .of[1] = 3 };
	json_auto_t *by_time = diff_of(PLAIN, busy, AT);
	json_auto_t *by_share = diff_of(PLAIN, busy, AT "&per=share");
	json_auto_t *by_request = diff_of(PLAIN, busy, AT "&work-before=1k&work-after=2000");
	json_auto_t *fall = diff_of(PLAIN, choked, AT);
	json_auto_t *no_gain = diff_of(PLAIN, choked, AT "&work-before=1000&work-after=300");

	assert_contains(string_in(by_time, "notes.0"), "just more traffic");
	assert_result(by_share, "no_regression");
	assert_result(by_request, "no_regression");
	assert_string_equal(string_in(by_request, "per"), "request");
	assert_contains(string_in(fall, "notes.0"), "a gain only if");
	assert_result(no_gain, "regression");
	assert_near(number_in(row_of(no_gain, "f1"), "change.value"), 2, 0.5);
}

static void counters_tell_work_from_stalls(void **state)
{
	json_auto_t *work =
		diff_of((struct load){ .ipc = 2 }, (struct load){ .ipc = 2, .of[1] = 2 }, AT);
	json_auto_t *stalls =
		diff_of((struct load){ .ipc = 2 }, (struct load){ .ipc = 1, .of[1] = 2 }, AT);
	json_auto_t *half_known = diff_of(PLAIN, (struct load){ .ipc = 1, .of[1] = 2 }, AT);

	assert_verdict(work, "f1", "more_work");
	assert_verdict(stalls, "f1", "more_stalls");
	assert_near(number_in(stalls, "rows.0.metrics_after.ipc.value"), 1, 0.02);
	assert_verdict(half_known, "f1", "more_cpu");
}

static void a_rename_is_no_regression_and_a_newcomer_is(void **state)
{
	struct load without = { .of[1] = -1 };
	json_auto_t *renamed = diff_of((struct load){ .of[1] = 2.0 / 3, .of[2] = -1 }, without, AT);
	json_auto_t *added = diff_of(without, PLAIN, AT);
	json_auto_t *moved = diff_of(PLAIN, (struct load){ .module = "api-2", .of[2] = 2 }, AT);

	assert_result(renamed, "no_regression");
	assert_verdict(renamed, "f1", "gone");
	assert_verdict(renamed, "f2", "new");
	assert_result(added, "regression");
	assert_true(json_is_true(json_at(added, "rows.0.regression")));
	assert_contains(string_in(added, "rows.0.change.reason"), "no samples before");
	assert_verdict(moved, "f2", "more_cpu");
	assert_string_equal(string_in(moved, "rows.0.module_before"), "api");
	assert_near(number_in(moved, "total_rows"), FUNCTIONS, 0);
}

static void nameless_functions_match_only_within_a_build(void **state)
{
	struct load stripped = { .nameless = true };
	json_auto_t *same = diff_of(stripped, (struct load){ .nameless = true, .of[2] = 2 }, AT);
	json_auto_t *rebuilt = diff_of(
		stripped,
		(struct load){ .nameless = true, .build = "dd44", .of[2] = 1.5, .of[1] = 0.66 },
		AT);

	assert_verdict(same, "api+0x102", "more_cpu");
	assert_verdict(rebuilt, "api+0x102", "unmatched");
	assert_result(rebuilt, "no_regression");
}

static void missing_batches_do_not_pass_for_idleness(void **state)
{
	json_auto_t *a =
		diff_of((struct load){ .gappy = true }, PLAIN, AT "&since=2027-01-15T08:00:00Z");

	assert_string_not_equal(string_in(a, "result"), "regression");
	assert_near(number_in(a, "before.cores") / number_in(a, "after.cores"), 1, 0.06);
	assert_contains(string_in(a, "notes.0"), "lacks 4 batches");
}

static const char *canary_result(guint32 seed, double spread, double factor)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
	g_autoptr(Store) store = fixture_empty_store();

	for (int i = 0; i < 12; i++) {
		g_autofree char *host = g_strdup_printf("web-%d", i);

		add_side(store, rand, 0,
			 (struct load){ host, i ? "1" : "2",
					.traffic = 0.5 * exp(spread * random_normal(rand)),
					.of[0] = i ? 1 : factor });
	}

	json_auto_t *a =
		fixture_answer(store, "diff", "before-label=version=1&after-label=version=2");
	assert_true(json_is_true(json_at(a, "per_host")));
	return g_intern_string(string_in(a, "result"));
}

static void a_canary_is_judged_against_how_hosts_differ(void **state)
{
	int alarms = 0;

	for (guint32 seed = 0; seed < 20; seed++)
		alarms += strcmp(canary_result(seed, 0.4, 1), "regression") == 0;
	assert_in_range(alarms, 0, 1);
	assert_string_equal(canary_result(1, 0.03, 2), "regression");
	assert_string_equal(canary_result(1, 0.03, 1), "no_regression");
}

static void too_little_is_said_with_its_cause(void **state)
{
	static const char *const cases[][2] = {
		{ AT "&function=absent", "neither side has the function 'absent'" },
		{ "before-label=version=1&after-label=version=3", "label version=3" },
		{ "before-label=verson=1&after-label=version=2", "did you mean version" },
		{ "before=2020-01-01..2020-01-02&after=2h..now", "'before' has 0 samples" },
	};
	g_autoptr(Store) store =
		two_sides(1, (struct load){ .version = "1" }, (struct load){ .version = "2" });

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		json_auto_t *a = fixture_answer(store, "diff", cases[i][0]);

		assert_result(a, "too_little_data");
		assert_contains(string_in(a, "reason"), cases[i][1]);
	}
}

static void wrong_questions_name_their_fault(void **state)
{
	static const char *const cases[][2] = {
		{ "", "nothing to compare" },
		{ "before=2h&after=1h..now", "before: cannot read the range '2h'" },
		{ "before=2h..1h&after=now..1h", "after: the range 'now..1h' does not end after" },
		{ "before=2h..soon&after=1h..", "cannot read the time 'soon'" },
		{ "before=2h..1h", "give both ranges" },
		{ "before=2h..1h&after=1h..&since=3h", "leave out" },
		{ "at=1h&since=30m", "leaves no time before it" },
		{ "before-label=version=1", "go together" },
		{ "before-label=version&after-label=a=b", "before-label" },
		{ AT "&threshold=0.05", "percent sign" },
		{ AT "&work-before=5", "give both" },
		{ AT "&work-before=0&work-after=1", "above 0" },
		{ AT "&per=share&work-before=1&work-after=1", "leave out one" },
		{ AT "&per=host", "write time or share" },
	};
	g_autoptr(Store) store = fixture_empty_store();
	struct error err;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		assert_null(fixture_ask(store, "diff", cases[i][0], &err));
		assert_contains(err.text, cases[i][1]);
	}
}

/* From tables of Student's t: 2.086 for 20 degrees of freedom, and 4.146 with 100 tests. */
static void intervals_widen_with_the_number_of_tests(void **state)
{
	struct amount a = { 1, 1000, 0.001, { 0.005, 10 } };

	assert_near(log1p(compare(&a, &a, (struct standard){ 0, 1 }).high), 0.2086, 0.002);
	assert_near(log1p(compare(&a, &a, (struct standard){ 0, 100 }).high), 0.4146, 0.004);
}

RUN_TESTS(TEST(a_doubled_function_is_flagged_and_no_other),
	  TEST(few_of_a_hundred_equal_workloads_raise_an_alarm), TEST(traffic_is_told_from_cost),
	  TEST(counters_tell_work_from_stalls), TEST(a_rename_is_no_regression_and_a_newcomer_is),
	  TEST(nameless_functions_match_only_within_a_build),
	  TEST(missing_batches_do_not_pass_for_idleness),
	  TEST(a_canary_is_judged_against_how_hosts_differ),
	  TEST(too_little_is_said_with_its_cause), TEST(wrong_questions_name_their_fault),
	  TEST(intervals_widen_with_the_number_of_tests))
