#include "base/text.h"
#include "base/units.h"
#include "cli/csv.h"
#include "cli/table.h"
#include "tests/unit/fixtures.h"

static char *render(size_t width)
{
	g_autoptr(Table) t = table_new();
	GString *out = g_string_new(NULL);

	table_column(t, "function", COLUMN_TEXT, 0);
	table_column(t, "share", COLUMN_NUMBER, 0);
	table_column(t, "seconds", COLUMN_NUMBER, 1);
	table_cell(t, "関数関数関数関数関数関数関数関数関数関数");
	table_cell(t, "5%%");
	table_cell(t, "1.5");
	table_cell(t, "a\033[2J\nb\xff");
	table_cell(t, "95%%");
	table_cell(t, "28.5");
	table_render(t, width, out);
	return g_string_free(out, FALSE);
}

static void tables_fit_every_width(void **state)
{
	for (size_t width = 12; width < 70; width++) {
		g_autofree char *text = render(width);
		g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

		for (char **line = lines; *line; line++)
			assert_true(text_width(*line) <= width);
		assert_contains(lines[2], "95%");
	}
}

static void a_narrow_table_names_what_it_left_out_and_spells_out_controls(void **state)
{
	g_autofree char *text = render(30);

	assert_string_equal(text, "function                 share\n"
				  "関数関数関数関数関数関…     5%\n"
				  "a\\x1b[2J\\x0ab\xef\xbf\xbd             95%\n"
				  "(no room for seconds)\n");
}

static void csv_text_stays_text(void **state)
{
	g_autoptr(GString) out = g_string_new(NULL);

	csv_text(out, "=cmd|' /C calc'!A0");
	csv_text(out, " @SUM(1,2)");
	csv_text(out, "say \"hi\"\n");
	csv_text(out, "plain");
	csv_end_row(out);
	assert_string_equal(out->str,
			    "'=cmd|' /C calc'!A0,\"' @SUM(1,2)\",\"say \"\"hi\"\"\n\",plain\n");
}

static void numbers_have_three_digits(void **state)
{
	assert_string_equal(format_number(0).text, "0");
	assert_string_equal(format_number(1.2345).text, "1.23");
	assert_string_equal(format_number(99.96).text, "100");
	assert_string_equal(format_number(12345.6).text, "12346");
	assert_string_equal(format_duration(999999).text, "1ms");
	assert_string_equal(format_duration(12345).text, "12.3us");
}

RUN_TESTS(TEST(tables_fit_every_width),
	  TEST(a_narrow_table_names_what_it_left_out_and_spells_out_controls),
	  TEST(csv_text_stays_text), TEST(numbers_have_three_digits))
