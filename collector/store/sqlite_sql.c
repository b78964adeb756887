#include "collector/store/sqlite_sql.h"

#include <stdarg.h>
#include <stdint.h>

#define BUSY_TIMEOUT_MS 5000

void sql_fail(struct sql *sql, int rc, const char *text)
{
	if (sql->rc == 0)
		sql->rc = error_set(&sql->why, rc, "%s", text);
}

static void check(struct sql *sql, int code)
{
	if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE)
		sql_fail(sql, -EIO, sqlite3_errmsg(sql->db));
}

static void finalize(void *statement)
{
	sqlite3_finalize(statement);
}

struct sql *sql_open(const char *path, int flags)
{
	struct sql *sql = g_new0(struct sql, 1);

	sql->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
	check(sql, sqlite3_open_v2(path, &sql->db, flags | SQLITE_OPEN_NOMUTEX, NULL));
	if (sql->rc == 0)
		sqlite3_busy_timeout(sql->db, BUSY_TIMEOUT_MS);
	return sql;
}

void sql_exec(struct sql *sql, const char *script)
{
	if (sql->rc == 0)
		check(sql, sqlite3_exec(sql->db, script, NULL, NULL, NULL));
}

static int bind(sqlite3_stmt *s, int index, char type, va_list *args)
{
	if (type == 'i')
		return sqlite3_bind_int64(s, index, va_arg(*args, int64_t));
	if (type == 'd')
		return sqlite3_bind_double(s, index, va_arg(*args, double));
	if (type == 's')
		return sqlite3_bind_text(s, index, va_arg(*args, const char *), -1, SQLITE_STATIC);

	const void *bytes = va_arg(*args, const void *);
	return sqlite3_bind_blob64(s, index, bytes, va_arg(*args, size_t), SQLITE_STATIC);
}

sqlite3_stmt *sql_vquery(struct sql *sql, const char *text, const char *types, va_list values)
{
	sqlite3_stmt *s = g_hash_table_lookup(sql->statements, text);
	va_list args;

	if (!s && sql->rc == 0) {
		check(sql, sqlite3_prepare_v2(sql->db, text, -1, &s, NULL));
		if (s)
			g_hash_table_insert(sql->statements, (void *)text, s);
	}
	if (sql->rc < 0)
		return NULL;
	sqlite3_reset(s);
	va_copy(args, values);
	for (int i = 0; types[i]; i++)
		check(sql, bind(s, i + 1, types[i], &args));
	va_end(args);
	return s;
}

sqlite3_stmt *sql_query(struct sql *sql, const char *text, const char *types, ...)
{
	va_list args;

	va_start(args, types);
	sqlite3_stmt *s = sql_vquery(sql, text, types, args);
	va_end(args);
	return s;
}

int64_t sql_run(struct sql *sql, const char *text, const char *types, ...)
{
	va_list args;

	va_start(args, types);
	sql_row(sql, sql_vquery(sql, text, types, args));
	va_end(args);
	return sqlite3_last_insert_rowid(sql->db);
}

bool sql_row(struct sql *sql, sqlite3_stmt *statement)
{
	if (sql->rc < 0)
		return false;

	int code = sqlite3_step(statement);
	check(sql, code);
	/* One that was interrupted may still show a row, and reading that would leak. */
	if (sql->rc < 0)
		sqlite3_reset(statement);
	return code == SQLITE_ROW;
}

int64_t sql_number(struct sql *sql, sqlite3_stmt *statement)
{
	int64_t number = sql_row(sql, statement) ? sqlite3_column_int64(statement, 0) : 0;

	sqlite3_reset(statement);
	return number;
}

const char *sql_text(sqlite3_stmt *statement, int column)
{
	const char *text = (const char *)sqlite3_column_text(statement, column);

	return text ? text : "";
}

void sql_reset(struct sql *sql)
{
	for (sqlite3_stmt *s = NULL; sql->db && (s = sqlite3_next_stmt(sql->db, s));)
		sqlite3_reset(s);
}

int sql_result(struct sql *sql, struct error *err)
{
	int rc = sql->rc;

	sql_reset(sql);
	if (sql->db && !sqlite3_get_autocommit(sql->db))
		sqlite3_exec(sql->db, "ROLLBACK", NULL, NULL, NULL);
	sql->rc = 0;
	return rc < 0 ? error_set(err, rc, "%s", sql->why.text) : 0;
}

void sql_close(struct sql *sql)
{
	if (!sql)
		return;
	g_hash_table_unref(sql->statements);
	sqlite3_close(sql->db);
	g_free(sql);
}
