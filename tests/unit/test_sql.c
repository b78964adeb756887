#include "collector/store/sqlite_sql.h"

#include "tests/unit/fixtures.h"

static int count_down(void *steps)
{
	return --*(int *)steps < 0;
}

static void a_statement_that_is_interrupted_at_any_step_has_no_row(void **state)
{
	bool has_row = false;

	for (int most = 0; !has_row; most++) {
		g_autoptr(Sql) sql = sql_open(":memory:", SQLITE_OPEN_READWRITE);
		sqlite3_stmt *q = sql_query(sql, "SELECT ? + 1", "i", INT64_C(41));
		int steps = most;

		sqlite3_progress_handler(sql->db, 1, count_down, &steps);
		has_row = sql_row(sql, q);
		assert_string_equal(sql_text(q, 0), has_row ? "42" : "");
		assert_true(most > 0 || !has_row);
	}
}

RUN_TESTS(TEST(a_statement_that_is_interrupted_at_any_step_has_no_row))
