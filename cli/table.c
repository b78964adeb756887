#include "cli/table.h"

#include <stdint.h>
#include <string.h>

#include "base/array.h"
#include "base/fields.h"
#include "base/text.h"

#define GAP 2
/* Text is cut this far before any column goes, and further only when none can. */
#define ROOMY_TEXT 24
#define TIGHT_TEXT 4

struct column {
	enum column_kind kind;
	int need;
	size_t width; /* 0 once it has gone */
};

struct table {
	GArray *columns;
	GPtrArray *cells; /* the titles are the first row */
};

struct table *table_new(void)
{
	struct table *t = g_new(struct table, 1);

	*t = (struct table){ ARRAY_OF(struct column), g_ptr_array_new_with_free_func(g_free) };
	return t;
}

void table_cell(struct table *t, const char *fmt, ...)
{
	struct column *c = ARRAY_AT(t->columns, struct column, t->cells->len % t->columns->len);
	va_list args;

	va_start(args, fmt);
	g_autofree char *raw = g_strdup_vprintf(fmt, args);
	va_end(args);

	char *text = text_printable(raw);
	c->width = MAX(c->width, MAX(text_width(text), 1));
	g_ptr_array_add(t->cells, text);
}

void table_column(struct table *t, const char *title, enum column_kind kind, int need)
{
	g_array_append_vals(t->columns, &(struct column){ kind, need, 0 }, 1);
	table_cell(t, "%s", title);
}

static size_t width_with_text_cut(const struct table *t, size_t text_width)
{
	size_t total = 0;

	ARRAY_EACH(const struct column, c, t->columns) {
		if (c->width)
			total += GAP +
				 (c->kind == COLUMN_TEXT ? MIN(c->width, text_width) : c->width);
	}
	return total - GAP;
}

static bool drop_one(struct table *t)
{
	struct column *least = NULL;

	ARRAY_EACH(struct column, c, t->columns) {
		if (c->width && c->need && (!least || c->need <= least->need))
			least = c;
	}
	if (least)
		least->width = 0;
	return least != NULL;
}

static void fit(struct table *t, size_t width)
{
	size_t text = width;

	while (width_with_text_cut(t, ROOMY_TEXT) > width && drop_one(t))
		;
	while (text > TIGHT_TEXT && width_with_text_cut(t, text) > width)
		text--;
	ARRAY_EACH(struct column, c, t->columns) {
		if (c->kind == COLUMN_TEXT)
			c->width = MIN(c->width, text);
	}
}

static void render_row(const struct table *t, char *const *cells, size_t width, GString *out)
{
	g_autoptr(GString) line = g_string_new(NULL);

	for (guint i = 0; i < t->columns->len; i++) {
		const struct column *c = ARRAY_AT(t->columns, struct column, i);

		if (!c->width)
			continue;

		g_autofree char *text = text_fit(cells[i], c->width);
		int pad = (int)(c->width - text_width(text));
		bool right = c->kind == COLUMN_NUMBER;

		g_string_append_printf(line, "%*s%s%*s", right ? pad : 0, "", text,
				       GAP + (right ? 0 : pad), "");
	}

	g_autofree char *whole = text_fit(g_strchomp(line->str), width ? width : SIZE_MAX);
	g_string_append_printf(out, "%s\n", whole);
}

void table_render(struct table *t, size_t width, GString *out)
{
	g_autoptr(GString) gone = g_string_new(NULL);

	if (width)
		fit(t, width);
	for (guint i = 0; i < t->cells->len; i += t->columns->len)
		render_row(t, (char **)t->cells->pdata + i, width, out);
	for (guint i = 0; i < t->columns->len; i++)
		if (!ARRAY_AT(t->columns, struct column, i)->width)
			g_string_append_printf(gone, "%s%s", gone->len ? ", " : "",
					       (char *)t->cells->pdata[i]);
	if (gone->len)
		wrap_text(out, width, 1, "(no room for %s)", gone->str);
}

void table_free(struct table *t)
{
	g_array_unref(t->columns);
	g_ptr_array_unref(t->cells);
	g_free(t);
}

void wrap_text(GString *out, size_t width, size_t indent, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	g_autofree char *raw = g_strdup_vprintf(fmt, args);
	va_end(args);

	g_autofree char *text = text_printable(raw);
	g_auto(GStrv) words = g_strsplit(text, " ", -1);
	size_t used = 0;

	indent = MIN(indent, width / 2);
	for (char **word = words; *word; word++) {
		g_autofree char *fitted = text_fit(*word, width ? width - indent : SIZE_MAX);
		size_t len = text_width(fitted);
		bool breaks = width && used + 1 + len > width;

		if (word != words) {
			g_string_append_printf(out, "%c%*s", breaks ? '\n' : ' ',
					       breaks ? (int)indent : 0, "");
			used = breaks ? indent : used + 1;
		}
		g_string_append(out, fitted);
		used += len;
	}
	g_string_append_c(out, '\n');
}

char *join_texts(const json_t *texts, size_t most)
{
	GString *out = g_string_new(NULL);
	size_t n = json_array_size(texts);

	for (size_t i = 0; i < MIN(n, most); i++)
		g_string_append_printf(out, "%s%s", i ? ", " : "",
				       text_of(json_array_get(texts, i)));
	if (n > most)
		g_string_append_printf(out, " and %zu more", n - most);
	return g_string_free(out, FALSE);
}
