#include "agent/health/health.h"
#include "tests/unit/fixtures.h"

static struct summary summary_of_governed_batch(const char *shed)
{
	g_autoptr(Batch) b = fixture_batch("web-1", 0);

	fixture_add(b, 5, (struct fixture_sample){ IN_PARSE });
	g_array_append_vals(b->overhead, &(struct batch_overhead){ "sampling", 1, 20, 4 * MS }, 1);
	ARRAY_AT(b->overhead, struct batch_overhead, 1)->stage = batch_text(b, "unwind");
	g_array_append_vals(b->steps, &(struct batch_step){ 0, "shed", shed, 0, 0, "costly" }, 1);
	g_ptr_array_add(b->shed, (void *)batch_text(b, shed));
	batch_add_loss(b, "a\"b\\c\n", 3, false);
	b->budget_cores = 0.01;
	b->memory = (struct batch_memory){ 10, 20, 5, 0 };
	return summary_of(b);
}

static void counters_add_up_over_cpus_and_batches_and_gauges_follow_the_last(void **state)
{
	static const char *const lines[] = {
		"overhead_seconds_total{kind=\"sampling\"} 0.02\n",
		"overhead_operations_total{kind=\"sampling\"} 800\n",
		"overhead_seconds_total{kind=\"agent\",stage=\"unwind\"} 0.008\n",
		"capacity_seconds_total 40\n",
		"agent_samples_total 10\n",
		"losses_total{reason=\"a\\\"b\\\\c\\n\"} 6\n",
		"governor_steps_total{action=\"shed\",subject=\"tracking\"} 1\n",
		"feature_shed{feature=\"counting\"} 1\n",
		"shed_features 1\n",
		"budget_cores 0.01\n",
		"memory_peak_bytes 20\n",
	};
	struct summary first = summary_of_governed_batch("tracking"),
		       second = summary_of_governed_batch("counting");
	struct health h = { "timer" };

	summary_add(&h.sealed, &first);
	summary_add(&h.sealed, &second);

	g_autofree char *text = health_exposition(&h, 0);
	for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
		assert_contains(text, lines[i]);
	assert_null(strstr(text, "feature=\"tracking\""));
	assert_null(strstr(text, "memory_limit"));
}

static void what_is_not_yet_known_has_no_series(void **state)
{
	g_autofree char *text = health_exposition(&(struct health){ "pair" }, 0);

	assert_contains(text, "engine=\"pair\"} 1\n");
	assert_contains(text, "batches_sealed_total 0\n");
	assert_null(strstr(text, "effective_rate"));
	assert_null(strstr(text, "last_delivery"));
}

static void it_complains_after_three_intervals_without_sealing_or_delivering(void **state)
{
	struct health h = { "timer", 10 * SECOND, 100 * SECOND,
			    .delivery = { .failing_since_ns = 105 * SECOND, "HTTP 503" } };
	g_autofree char *one = health_complaints(&h, 131 * SECOND);
	g_autofree char *both = health_complaints(&h, 136 * SECOND);

	assert_null(health_complaints(&h, 130 * SECOND));
	assert_string_equal(one, "no batch has been sealed for 31s; one is due every 10s\n");
	assert_contains(both, "no batch has been sealed");
	assert_contains(both, "delivery has been failing for 31s");
	assert_contains(both, "HTTP 503");
}

RUN_TESTS(TEST(counters_add_up_over_cpus_and_batches_and_gauges_follow_the_last),
	  TEST(what_is_not_yet_known_has_no_series),
	  TEST(it_complains_after_three_intervals_without_sealing_or_delivering))
