#include "cli/csv.h"

#include <stdbool.h>
#include <string.h>

void csv_text(GString *out, const char *text)
{
	char first = text[strspn(text, " ")];
	bool is_formula = first && strchr("=+-@\t\r\n", first);
	/* Some spreadsheets split at semicolons and tabs too. */
	const char *quote = strpbrk(text, ",\"\r\n;\t") ? "\"" : "";
	g_autoptr(GString) field = g_string_new(text);

	g_string_replace(field, "\"", "\"\"", 0);
	g_string_append_printf(out, "%s%s%s%s,", quote, is_formula ? "'" : "", field->str, quote);
}

void csv_value(GString *out, const json_t *value)
{
	if (json_is_string(value))
		csv_text(out, json_string_value(value));
	else if (json_is_integer(value))
		g_string_append_printf(out, "%" JSON_INTEGER_FORMAT ",", json_integer_value(value));
	else if (json_is_real(value))
		g_string_append_printf(out, "%.9g,", json_real_value(value));
	else if (json_is_boolean(value))
		g_string_append(out, json_is_true(value) ? "true," : "false,");
	else
		g_string_append_c(out, ',');
}

void csv_end_row(GString *out)
{
	out->str[out->len - 1] = '\n';
}

void csv_objects(GString *out, const json_t *rows, const char *const *fields)
{
	const json_t *row;
	size_t i;

	for (const char *const *field = fields; *field; field++)
		csv_text(out, *field);
	csv_end_row(out);
	json_array_foreach(rows, i, row) {
		for (const char *const *field = fields; *field; field++)
			csv_value(out, json_object_get(row, *field));
		csv_end_row(out);
	}
}
