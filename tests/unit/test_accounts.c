/* Which functions get a series at /metrics. */
#include "base/clock.h"
#include "collector/export/accounts.h"
#include "tests/unit/fixtures.h"

static void spend(struct accounts *a, const char *service, const char *function, double seconds,
		  int64_t now_ns)
{
	accounts_add(a, &(struct entry){ service, function, false, &seconds, 1 }, now_ns);
}

static void note(void *listed, const struct entry *e, uint64_t used)
{
	g_autofree char *key = g_strconcat(e->service, "/", e->function, NULL);

	json_object_set_new(listed, key, json_real(e->n ? e->amounts[0] : 0));
}

static json_t *list(struct accounts *a, int64_t now_ns)
{
	json_t *listed = json_object();

	accounts_list(a, now_ns, false, note, listed);
	return listed;
}

static bool is_listed(struct accounts *a, const char *key, int64_t now_ns)
{
	json_auto_t *listed = list(a, now_ns);

	return json_object_get(listed, key) != NULL;
}

static void a_place_is_lost_only_to_a_clear_winner_or_to_idleness(void **state)
{
	struct accounts *a = accounts_new((struct accounts_opts){ 1, 1 });
	int64_t now_ns = 0;

	spend(a, "api", "first", 10, now_ns);
	assert_true(is_listed(a, "api/first", now_ns));
	for (; now_ns < 3 * HOUR; now_ns += MINUTE) {
		spend(a, "api", "first", 10, now_ns);
		spend(a, "api", "rival", 15, now_ns);
		assert_true(is_listed(a, "api/first", now_ns));
	}
	spend(a, "api", "rival", 200, now_ns);
	assert_true(is_listed(a, "api/rival", now_ns));
	assert_false(is_listed(a, "api/first", now_ns));
	assert_false(is_listed(a, "api/rival", now_ns + HOUR));
	accounts_free(a);
}

static void under_churn_series_are_few_never_fall_and_miss_nothing(void **state)
{
	struct accounts *a = accounts_new((struct accounts_opts){ 3, 4 });
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	json_t *before = json_object();

	for (int round = 0; round < 200; round++) {
		/* Some rounds have more new names than are remembered. */
		int n = round % 100 == 50 ? 30000 : 100;
		double risen = 0;
		const char *key;
		json_t *value;

		for (int i = 0; i < n; i++) {
			g_autofree char *service =
				g_strdup_printf("s%d", round / 40 + g_rand_int_range(rand, 0, 5));
			g_autofree char *function = g_strdup_printf(
				"f%d",
				round / 7 + g_rand_int_range(rand, 0, n / 10 * (1 + n / 1000)));

			spend(a, service, function, 1, round * MINUTE);
		}

		json_t *now = list(a, round * MINUTE);

		assert_in_range(json_object_size(now), 3, 3 * (4 + 1) + 1);
		json_object_foreach(now, key, value) {
			double rise = json_number_value(value) -
				      json_number_value(json_object_get(before, key));

			assert_true(rise >= 0);
			risen += rise;
		}
		assert_near(risen, n, 0);
		json_decref(before);
		before = now;
	}
	json_decref(before);
	accounts_free(a);
}

RUN_TESTS(TEST(a_place_is_lost_only_to_a_clear_winner_or_to_idleness),
	  TEST(under_churn_series_are_few_never_fall_and_miss_nothing))
