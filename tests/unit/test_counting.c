/* Retirement latencies, the decoder of their samples, the stalls of cgroups, and totals. */
#include "agent/counting/pebs.h"
#include "agent/counting/stalls.h"
#include "base/fields.h"
#include "collector/query/query.h"
#include "metrics/bind.h"
#include "settings/calibration.h"
#include "tests/unit/fixtures.h"

#define COST "BR_MISP_RETIRED.COND_TAKEN_COST"
#define RING_BYTES 256

static void a_latency_is_known_by_each_of_its_spellings(void **state)
{
	static const char *const cases[][2] = {
		{ "A.B:R", "A.B" },
		{ "A.B:r", "A.B" },
		{ "A.B:RETIRE_LATENCY", "A.B" },
		{ "cpu_core/A.B/R", "A.B" },
		{ "cpu_core/A.B/:r", "A.B" },
		{ "cpu_core/A.B/retire_latency", "A.B" },
		{ "A.B:Rp", "A.B" },
		{ "A.B:uR", "A.B:u" },
		{ "cpu/event=0xc5,umask=0x41/R", "cpu/event=0xc5,umask=0x41/" },
		{ "A.B" },
		{ "A.B:u" },
		{ "A:READ" },
		{ "cpu/r/" },
		{ ":R" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *event = latency_event(cases[i][0]);

		assert_string_equal(event ? event : "-", cases[i][1] ? cases[i][1] : "-");
	}
}

static double no_literal(void *ctx, const char *name)
{
	return NAN;
}

static int any_counter(void *ctx, const char *name, const char **counter, double *scale,
		       struct error *err)
{
	assert_null(strstr(name, ":R"));
	*counter = name;
	*scale = 1;
	return 0;
}

/* With 30 of its first event, and 1,000 of its second. NAN if it lacks a latency. */
static double evaluate(const char *text, const char *live, const char *sheet, json_t *notes)
{
	g_autoptr(Library) library = library_new();
	json_auto_t *sampled = json_loads(live, 0, NULL), *filed = json_loads(sheet, 0, NULL);
	g_autoptr(Formula) bound = NULL;
	g_autofree char *lack = NULL;
	struct error err;

	library_add(library, metric_new(&(struct metric_source){ "m", text }));

	g_autoptr(Binding) b = metric_bind(
		library, "m", &(struct bind_target){ "cpu", "", no_literal, any_counter });

	assert_int_equal(formula_parse(b->text, &bound, &err), 0);
	json_array_clear(notes);

	g_autoptr(Formula) f =
		latency_fill(bound, &(struct latency_sources){ sampled, { filed } }, notes, &lack);

	assert_true(!f != !lack);
	return f ? formula_evaluate(f, (double[]){ 30, 1000 }).value : NAN;
}

static void a_latency_comes_from_the_run_or_else_a_file_or_else_nowhere(void **state)
{
	const char *intels = COST " * " COST ":R / CPU_CLK_UNHALTED.THREAD";
	const char *sheet = "{\"file\": \"f\", \"means\": {\"" COST "\": 5.09}}";
	json_auto_t *notes = json_array();

	assert_near(evaluate(intels, "{\"" COST "\": {\"value\": 8}}", sheet, notes), 0.24, 1e-12);
	assert_string_equal(string_in(notes, "0.source"), "live");
	assert_near(evaluate(intels, "{\"" COST "\": {\"reason\": \"no\"}}", sheet, notes),
		    30 * 5.09 / 1000, 1e-12);
	assert_string_equal(string_in(notes, "0.source"), "calibration");
	assert_true(isnan(evaluate(intels, "", "", notes)));
	assert_true(json_is_null(json_at(notes, "0.source")));
}

static void only_a_test_against_zero_takes_a_fallback(void **state)
{
	const char *sheet = "{\"means\": {\"A\": 4}}";
	json_auto_t *notes = json_array();

	assert_near(evaluate("A * A:R if 0 < A:R else A * 9", "", sheet, notes), 120, 0);
	assert_near(evaluate("A * A:R if 0 < A:R else A * 9", "", "", notes), 270, 0);
	assert_string_equal(string_in(notes, "0.source"), "fallback");
	assert_near(evaluate("A * (min(A:R, 3) if cpu_core@A@R > 0 else 9)", "", "", notes), 270,
		    0);
	assert_true(isnan(evaluate("A * A:R if 1 < A:R else A * 9", "", "", notes)));
	assert_true(isnan(evaluate("A:R + (1 if 0 < A:R else 2)", "", "", notes)));
}

struct ring {
	struct perf_event_mmap_page page;
	uint8_t data[RING_BYTES];
};

/* As perf_output_sample() lays it out on x86, word by word. */
static void put_record(struct ring *r, uint32_t type, const uint64_t *words, size_t n)
{
	uint64_t all[8] = { type | (8 * (n + 1)) << 48 };

	memcpy(all + 1, words, 8 * n);
	for (size_t i = 0; i < 8 * (n + 1); i++)
		r->data[r->page.data_head++ % RING_BYTES] = ((uint8_t *)all)[i];
}

static void put_sample(struct ring *r, uint64_t id, uint64_t period, uint64_t cycles)
{
	/* The lower three quarters of the weight are a load's own latencies. */
	put_record(r, PERF_RECORD_SAMPLE, (uint64_t[]){ id, period, cycles << 48 | 0x7777abcdabcd },
		   3);
}

static void samples_are_decoded_across_the_rings_end_and_weighed_by_their_periods(void **state)
{
	struct ring r = { { .data_offset = offsetof(struct ring, data) } };
	struct feed feed = { RING_BYTES, &r.page };
	struct latency_sum sums[3] = { 0 };
	g_autoptr(GHashTable) by_id = g_hash_table_new(NULL, NULL);
	uint64_t lost = 0;

	g_hash_table_insert(by_id, GSIZE_TO_POINTER(41), &sums[0]);
	g_hash_table_insert(by_id, GSIZE_TO_POINTER(42), &sums[1]);
	for (int i = 0; i < 1000; i++) {
		put_sample(&r, 41, 300, 2);
		put_record(&r, PERF_RECORD_THROTTLE, (uint64_t[]){ 1, 41, 41, 0, 0, 0 }, 6);
		put_sample(&r, 41, 100, 65535);
		put_sample(&r, 42, 100, 0);
		put_sample(&r, 43, 100, 9);
		put_record(&r, PERF_RECORD_LOST, (uint64_t[]){ 41, 5 }, 2);
		put_record(&r, PERF_RECORD_LOST_SAMPLES, (uint64_t[]){ 2 }, 1);
		lost += pebs_drain(&feed, by_id);
		assert_int_equal(r.page.data_tail, r.page.data_head);
	}

	json_auto_t *all = json_pack("[ooo]", latency_sum_json(&sums[0]),
				     latency_sum_json(&sums[1]), latency_sum_json(&sums[2]));

	assert_int_equal(lost, 7000);
	assert_near(number_in(all, "0.value"), (3 * 2 + 65535) / 4.0, 1e-9);
	assert_near(number_in(all, "0.min"), 2, 0);
	assert_near(number_in(all, "0.max"), 65535, 0);
	assert_near(number_in(all, "0.samples"), 2000, 0);
	assert_contains(string_in(all, "1.reason"), "none of its 1000 samples");
	assert_contains(string_in(all, "2.reason"), "no sample");
}

static void the_kernel_is_asked_for_precise_samples_with_their_weights(void **state)
{
	struct perf_event_attr attr =
		pebs_attr(&(struct event){ "e", PERF_TYPE_RAW, { 0x41c5 } }, 999);

	/* The identifier, the period and the weight as a struct, by their numbers in the ABI. */
	assert_int_equal(attr.sample_type, 1 << 16 | 1 << 8 | 1 << 24);
	assert_true(attr.precise_ip == 1 && attr.freq && attr.sample_freq == 999 &&
		    attr.config == 0x41c5);
	assert_false(attr.sample_id_all);
}

static void a_calibration_file_is_written_as_intels_are_and_reads_back(void **state)
{
	json_auto_t *data = json_object(), *sheet = NULL, *again = NULL;
	struct error err;

	calibration_put(data, "A.B", 0, 9, 1);
	calibration_put(data, "a.b", 2, 2750, 5.09);

	g_autofree char *text = calibration_text(data, "GenuineIntel-6-AD-1", "Xeon");
	g_autofree char *path = scratch_file("latencies.json", text, -1);
	json_auto_t *written = json_loads(text, 0, NULL);
	json_auto_t *intels = json_pack("{s{ss ss ss ss} s{s{si si sf}}}", "Platform", "Model name",
					"Xeon", "CPU family", "6", "Model", "173", "Stepping", "1",
					"Data", "A.B", "MIN", 2, "MAX", 2750, "MEAN", 5.09);

	assert_true(json_equal(written, intels));
	assert_int_equal(calibration_read(path, &sheet, &again, &err), 0);
	assert_near(number_at(json_object_get(sheet, "means"), "A.B"), 5.09, 0);
	assert_near(number_at(json_object_get(again, "A.B"), "MAX"), 2750, 0);
	assert_false(latency_sheet_is_foreign(sheet, "GenuineIntel-6-AD-3"));
	assert_true(latency_sheet_is_foreign(sheet, "GenuineIntel-6-AE-1"));
	assert_true(latency_sheet_is_foreign(sheet, "0x410fd493"));
}

static void write_in(const char *root, const char *name, const char *text)
{
	g_autofree char *path = g_build_filename(root, name, NULL),
			*folder = g_path_get_dirname(path);

	g_mkdir_with_parents(folder, 0700);
	assert_true(g_file_set_contents(path, text, -1, NULL));
}

static void stalls_are_differences_and_unknown_without_two_readings(void **state)
{
	g_autofree char *root = scratch_path("cgroups");
	char *paths[] = { "/pod/app/", NULL }, *in_v1[] = { "/pod/app/", "/pod/" };

	write_in(root, "stat", "cpu  100 0 100 5000 70 0 0 10 0 0\ncpu0 1\n");
	write_in(root, "pod/cpu.stat", "usage_usec 9\nthrottled_usec 1000\n");
	write_in(root, "pod/app/cpu.stat", "usage_usec 9\n");
	write_in(root, "pod/app/cpu.pressure",
		 "some avg10=0.00 total=50\nfull avg10=0.00 total=7\n");

	struct stalls *s = stalls_new(root, NULL, root);

	assert_int_equal(stalls_of(s, paths).throttled_ns, STALL_UNKNOWN);
	write_in(root, "stat", "cpu  150 0 125 9000 99 0 0 35 0 0\ncpu0 1\n");
	write_in(root, "pod/cpu.stat", "usage_usec 9\nthrottled_usec 4000\n");
	write_in(root, "pod/app/cpu.pressure",
		 "some avg10=0.00 total=250\nfull avg10=0.00 total=8\n");
	stalls_lap(s);
	assert_int_equal(stalls_of(s, paths).throttled_ns, 3 * MS);
	assert_int_equal(stalls_of(s, paths).pressure_ns, 200 * US);
	assert_int_equal(stalls_of(s, in_v1).throttled_ns, STALL_UNKNOWN);
	assert_true(stalls_steal(s).stolen_ns == SECOND / 4 && stalls_steal(s).wanted_ns == SECOND);

	write_in(root, "pod/cpu.stat", "throttled_usec 5\n");
	stalls_lap(s);
	assert_int_equal(stalls_of(s, paths).throttled_ns, STALL_UNKNOWN);
	assert_int_equal(stalls_of(s, paths).pressure_ns, 0);
	stalls_free(s);
}

static void add_total(struct batch *b, uint32_t service, const uint64_t (*amounts)[2])
{
	static const char *const names[] = { TOTAL_CPU, "page-faults", TOTAL_THROTTLED };

	g_ptr_array_set_size(b->totals.names, 0);
	for (uint32_t n = 0; n < G_N_ELEMENTS(names); n++) {
		g_ptr_array_add(b->totals.names, (void *)names[n]);
		g_array_append_vals(
			b->totals.rows,
			&(struct batch_total){ service, n, amounts[n][0], amounts[n][1] }, 1);
	}
}

static void a_report_has_totals_also_of_a_service_that_was_never_sampled(void **state)
{
	g_autoptr(Store) store = fixture_empty_store();
	struct batch *b = fixture_batch("web-1", 0);

	b->totals.steal_ns = 1;
	b->totals.wanted_ns = 8;
	fixture_add(b, 1000, (struct fixture_sample){ IN_PARSE, SERVICE_API });
	add_total(b, SERVICE_API,
		  (const uint64_t[][2]){ { 2 * SECOND }, { 3000, SECOND / 2 }, { SECOND } });
	add_total(b, SERVICE_DB, (const uint64_t[][2]){ { MS }, { 7 }, { 0, MS } });
	fixture_store(store, b);

	json_auto_t *report = fixture_report(store, "by=service&sort=faults_per_ms");
	json_t *api = json_at(report, "rows.0." EXACT_FIELD),
	       *db = json_at(report, "rows.1." EXACT_FIELD);

	assert_near(number_in(api, "events.page-faults.value"), 4000, 0);
	assert_near(number_in(api, "events.page-faults.running"), 0.75, 0);
	assert_near(number_in(api, "metrics.faults_per_ms.value"), 2, 1e-12);
	assert_near(number_in(api, "throttled_seconds.value"), 1, 0);
	assert_near(number_in(api, "steal_share.value"), 0.125, 0);
	assert_near(number_in(db, "metrics.faults_per_ms.value"), 7, 1e-12);
	assert_true(json_is_null(json_at(db, "throttled_seconds.value")));
	assert_string_equal(string_in(report, "rows.1.metrics.faults_per_ms.reason"),
			    "it has no samples");
}

RUN_TESTS(TEST(a_report_has_totals_also_of_a_service_that_was_never_sampled),
	  TEST(a_latency_is_known_by_each_of_its_spellings),
	  TEST(a_latency_comes_from_the_run_or_else_a_file_or_else_nowhere),
	  TEST(only_a_test_against_zero_takes_a_fallback),
	  TEST(samples_are_decoded_across_the_rings_end_and_weighed_by_their_periods),
	  TEST(the_kernel_is_asked_for_precise_samples_with_their_weights),
	  TEST(a_calibration_file_is_written_as_intels_are_and_reads_back),
	  TEST(stalls_are_differences_and_unknown_without_two_readings))
