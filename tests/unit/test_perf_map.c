#include "symbols/perf_map.h"
#include "tests/unit/fixtures.h"

static bool update(struct perf_map *map, const GString *text)
{
	return perf_map_update(map, &(struct reader){ -1, (uint8_t *)text->str, text->len },
			       text->len);
}

static const char *name_at(const struct perf_map *map, const GString *text, uint64_t address)
{
	static struct function f;

	return perf_map_find(map, &(struct reader){ -1, (uint8_t *)text->str, text->len }, address,
			     &f)
		       ? f.name
		       : "";
}

static void takes_each_runtime_s_lines_and_only_whole_ones(void **state)
{
	g_autoptr(GString) text = g_string_new("1000 10 JS:*f /a b.js:1\n"
					       "0x0000000000002000 0x0000000000000010 int A.f()\r\n"
					       "junk\n3000 0 empty\n4000 10\n5000 10 hal");
	struct perf_map *map = perf_map_new();

	assert_true(update(map, text));
	assert_string_equal(name_at(map, text, 0x100f), "JS:*f /a b.js:1");
	assert_string_equal(name_at(map, text, 0x2000), "int A.f()");
	for (uint64_t address = 0x3000; address <= 0x5000; address += 0x1000)
		assert_string_equal(name_at(map, text, address), "");
	assert_string_equal(name_at(map, text, 0x1010), "");
	assert_false(update(map, text));
	assert_true(update(map, g_string_append(text, "f\n1008 10 later\n")));
	assert_string_equal(name_at(map, text, 0x5000), "half");
	assert_string_equal(name_at(map, text, 0x100f), "later");
	perf_map_free(map);
}

static void a_rewritten_map_keeps_no_old_name(void **state)
{
	g_autoptr(GString) text = g_string_new("1000 10 old\n");
	struct perf_map *map = perf_map_new();

	update(map, text);
	g_string_assign(text, "2000 10 new\n3000 10 more\n");
	assert_string_equal(name_at(map, text, 0x1000), "");
	assert_true(update(map, text));
	assert_string_equal(name_at(map, text, 0x1000), "");
	assert_string_equal(name_at(map, text, 0x2000), "new");
	perf_map_free(map);
}

static void each_line_that_none_after_it_overlaps_keeps_its_name(void **state)
{
	enum {
		SPACE = 50000,
		LINES = 3000,
		SIZE = 40
	};
	g_autoptr(GRand) rand = g_rand_new_with_seed(3);
	g_autoptr(GString) text = g_string_new(NULL);
	struct perf_map *map = perf_map_new();
	int starts[LINES], live = 0;

	for (int line = 0; line < LINES; line++) {
		starts[line] = g_rand_int_range(rand, 0, SPACE);
		g_string_append_printf(text, "%x %x %d\n", starts[line], SIZE, line);
		if (line % 700 == 0 || line == LINES - 1)
			update(map, text);
	}
	for (int line = 0; line < LINES; line++) {
		g_autofree char *name = g_strdup_printf("%d", line);
		int later = line + 1;

		while (later < LINES && abs(starts[later] - starts[line]) >= SIZE)
			later++;
		if (later < LINES)
			continue;
		live++;
		assert_string_equal(name_at(map, text, (uint64_t)starts[line]), name);
		assert_string_equal(name_at(map, text, (uint64_t)starts[line] + SIZE - 1), name);
	}
	assert_in_range(live, LINES / 10, LINES / 2);
	perf_map_free(map);
}

static void past_its_limit_a_map_keeps_the_newest_and_says_so(void **state)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct perf_map *map = perf_map_new();

	for (int i = 0; i <= PERF_MAP_MAX_ENTRIES; i++)
		g_string_append_printf(text, "%x 1 f\n", i);
	update(map, text);
	assert_true(perf_map_take_partial(map));
	assert_string_equal(name_at(map, text, 0), "");
	assert_string_equal(name_at(map, text, PERF_MAP_MAX_ENTRIES), "f");
	perf_map_free(map);
}

RUN_TESTS(TEST(takes_each_runtime_s_lines_and_only_whole_ones),
	  TEST(a_rewritten_map_keeps_no_old_name),
	  TEST(each_line_that_none_after_it_overlaps_keeps_its_name),
	  TEST(past_its_limit_a_map_keeps_the_newest_and_says_so))
