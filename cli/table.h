/* Text in columns that fit a width. Cells may hold anything: control characters are spelled out. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

typedef struct table Table;

enum column_kind {
	COLUMN_NUMBER, /* to the right, and never cut */
	COLUMN_TEXT,   /* to the left, and cut to fit */
};

struct table *table_new(void);
/* When space is short, columns go in order of need, the lowest first. Need 0 never goes. */
void table_column(struct table *t, const char *title, enum column_kind kind, int need);
/* Cells fill rows from left to right. */
void table_cell(struct table *t, const char *fmt, ...) G_GNUC_PRINTF(2, 3);
/* A width of 0 is no limit. Ends with a line that names the columns that had to go. */
void table_render(struct table *t, size_t width, GString *out);
void table_free(struct table *t);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Table, table_free)

/* A paragraph, broken at spaces. Lines after the first start with indent spaces. */
void wrap_text(GString *out, size_t width, size_t indent, const char *fmt, ...) G_GNUC_PRINTF(4, 5);
/* A new list of an array's strings, with commas, and "and 3 more" after the most. */
char *join_texts(const json_t *texts, size_t most);
