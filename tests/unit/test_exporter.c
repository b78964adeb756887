#include "exporter/backlog.h"
#include "exporter/retry.h"
#include "tests/unit/fixtures.h"

static void only_a_verdict_on_the_batch_itself_drops_it(void **state)
{
	static const long worth_retrying[] = { 0, 301, 401, 404, 408, 429, 500, 503 };

	assert_int_equal(retry_outcome(200), OUTCOME_STORED);
	assert_int_equal(retry_outcome(400), OUTCOME_REFUSED);
	assert_int_equal(retry_outcome(413), OUTCOME_REFUSED);
	for (size_t i = 0; i < G_N_ELEMENTS(worth_retrying); i++)
		assert_int_equal(retry_outcome(worth_retrying[i]), OUTCOME_RETRY);
}

static void waits_double_up_to_a_ceiling_and_are_jittered(void **state)
{
	assert_int_equal(retry_delay_ms(1, 0), 125);
	assert_int_equal(retry_delay_ms(1, 0.9999), 499);
	assert_int_equal(retry_delay_ms(3, 0), 500);
	assert_int_equal(retry_delay_ms(100000, 0), 2000);
	assert_int_equal(retry_delay_ms(100000, 0.9999), 7999);
}

static void add_up(void *total, uint64_t samples)
{
	*(uint64_t *)total += samples;
}

static void a_full_backlog_drops_old_batches_and_counts_them(void **state)
{
	g_autoptr(GBytes) bytes = g_bytes_new_static("0123456789", 10);
	uint64_t dropped = 0;
	struct backlog backlog = { .max_bytes = 30, add_up, &dropped };

	for (uint64_t samples = 1; samples <= 10000; samples *= 10)
		backlog_push(&backlog, bytes, samples);
	assert_int_equal(dropped, 110);
	assert_int_equal(backlog.bytes, 30);
	assert_int_equal(backlog_head(&backlog)->samples, 1);
	backlog_clear(&backlog);
}

RUN_TESTS(TEST(only_a_verdict_on_the_batch_itself_drops_it),
	  TEST(waits_double_up_to_a_ceiling_and_are_jittered),
	  TEST(a_full_backlog_drops_old_batches_and_counts_them))
