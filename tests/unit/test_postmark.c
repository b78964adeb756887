/* The header in which an agent tells of its deliveries. */
#include "batch/postmark.h"
#include "tests/unit/fixtures.h"

#define RUN "000102030405060708090a0b0c0d0eff"

static void a_postmark_reads_back_as_it_was_written(void **state)
{
	static const char text[] = "sent=123 waiting=4 dropped=" RUN ":5-9:spool_full";
	struct postmark p;
	struct error err;

	assert_int_equal(postmark_parse(text, &p, &err), 0);
	assert_true(p.sent_unix_ns == 123 && p.waiting == 4 && p.n_drops == 1);
	assert_true(p.drops->run_id[15] == 255 && p.drops->first == 5 && p.drops->last == 9);

	g_autofree char *again = postmark_format(&p);
	assert_string_equal(again, text);
}

static void older_and_newer_agents_are_understood(void **state)
{
	struct postmark p;
	struct error err;

	assert_int_equal(postmark_parse(NULL, &p, &err), 0);
	assert_true(p.sent_unix_ns == 0 && p.n_drops == 0);
	assert_int_equal(postmark_parse("new=1  word waiting=2", &p, &err), 0);
	assert_int_equal(p.waiting, 2);
}

static void a_wrong_word_is_refused_by_name(void **state)
{
	static const char *const wrong[] = {
		"sent=-1",
		"sent=9223372036854775808",
		"waiting=",
		"dropped=",
		"dropped=00:1-2:x",
		"dropped=" RUN ":2-1:x",
		"dropped=" RUN ":1-2:",
		"dropped=" RUN ":1-2:X",
		"dropped=" RUN ":1-999999999999999999:x",
		"dropped=" RUN ":1-2:a_reason_that_is_too_long_to_keep",
	};
	struct postmark p;
	struct error err;

	for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++) {
		g_autofree char *name = g_strndup(wrong[i], strcspn(wrong[i], "="));

		assert_int_equal(postmark_parse(wrong[i], &p, &err), -EBADMSG);
		assert_contains(err.text, name);
	}
}

static void too_many_drops_are_refused_with_the_limit(void **state)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct postmark p;
	struct error err;

	for (int i = 1; i <= POSTMARK_MAX_DROPS + 1; i++) {
		g_string_append(text, " dropped=" RUN ":1-2:x");
		assert_int_equal(postmark_parse(text->str, &p, &err),
				 i > POSTMARK_MAX_DROPS ? -EBADMSG : 0);
	}
	assert_contains(err.text, "the limit is " G_STRINGIFY(POSTMARK_MAX_DROPS));
}

RUN_TESTS(TEST(a_postmark_reads_back_as_it_was_written),
	  TEST(older_and_newer_agents_are_understood), TEST(a_wrong_word_is_refused_by_name),
	  TEST(too_many_drops_are_refused_with_the_limit))
