/*
 * One SQLite connection, with its prepared statements. After a failure every call does nothing,
 * and sql_result() tells the first cause: callers check once, at the end.
 */
#pragma once

#include <sqlite3.h>
#include <stdarg.h>
#include <stdbool.h>

#include "base/error.h"

typedef struct sql {
	sqlite3 *db;
	GHashTable *statements;
	int rc;
	struct error why;
} Sql;

struct sql *sql_open(const char *path, int flags); /* never NULL; check sql_result() */
void sql_exec(struct sql *sql, const char *script);
/*
 * Readies the statement with this text, which must be a literal. types has a letter for each
 * parameter: i for int64_t, d for double (NAN is NULL), s for a string, b for a pointer and a
 * size_t. Strings and bytes must last until the statement has run.
 */
sqlite3_stmt *sql_query(struct sql *sql, const char *text, const char *types, ...);
sqlite3_stmt *sql_vquery(struct sql *sql, const char *text, const char *types, va_list values);
/* Runs a statement, with parameters as above. After an INSERT, it gives the new row's id. */
int64_t sql_run(struct sql *sql, const char *text, const char *types, ...);
bool sql_row(struct sql *sql, sqlite3_stmt *statement);
/* Runs a statement for the number in its first row, or 0. */
int64_t sql_number(struct sql *sql, sqlite3_stmt *statement);
const char *sql_text(sqlite3_stmt *statement, int column); /* never NULL */
void sql_fail(struct sql *sql, int rc, const char *text);
/* Ends the statements that are under way. */
void sql_reset(struct sql *sql);
/* Ends whatever is under way, rolling back an open transaction, and clears the failure. */
int sql_result(struct sql *sql, struct error *err);
void sql_close(struct sql *sql); /* accepts NULL */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sql, sql_close)
