/* RFC 4180, with text that a spreadsheet cannot take for a formula. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* Each field is followed by a comma, and csv_end_row() turns the last into the line's end. */
void csv_text(GString *out, const char *text);
/* A string, a number or a boolean; anything else is an empty field. */
void csv_value(GString *out, const json_t *value);
void csv_end_row(GString *out);
/* A header and a row for each object in rows. fields is NULL-terminated. */
void csv_objects(GString *out, const json_t *rows, const char *const *fields);
