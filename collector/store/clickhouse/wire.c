#include "collector/store/clickhouse/wire.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/text.h"

#define WORD sizeof(uint64_t)
#define SHORT_LIST 16

void wire_put(struct vector *to, const char *types, ...)
{
	va_list values;

	va_start(values, types);
	for (; *types; types++) {
		if (*types == 'i') {
			WIRE(to, int64_t, va_arg(values, int64_t));
		} else if (*types == 'd') {
			WIRE(to, double, va_arg(values, double));
		} else {
			const char *text = va_arg(values, const char *);

			wire_array(to, text, strlen(text), 1);
		}
	}
	va_end(values);
}

static bool read_count(const uint8_t *data, size_t len, size_t *at, size_t *count)
{
	*count = 0;
	for (int shift = 0; *at < len && shift < 56; shift += 7) {
		*count |= (size_t)(data[*at] & 0x7f) << shift;
		if (data[(*at)++] < 0x80)
			return true;
	}
	return false;
}

static size_t bytes_of(char type, const struct field *f)
{
	return f->len * (type == 'A' ? WORD : 1);
}

/* In a row they are neither aligned nor ended. */
static void copy_out(const char *types, struct field *fields, size_t most, struct vector *scratch)
{
	scratch->len = 0;

	char *to = vector_extend(scratch, most + WORD * WIRE_MAX_FIELDS, 1);

	for (struct field *f = fields; *types; types++, f++) {
		size_t bytes = bytes_of(*types, f);

		if (!f->s)
			continue;
		f->s = memcpy(to, f->s, bytes);
		to[bytes] = '\0';
		to += (bytes / WORD + 1) * WORD;
	}
}

size_t wire_read_row(const uint8_t *data, size_t len, const char *types, struct field *out,
		     struct vector *scratch)
{
	struct field *f = out;
	size_t at = 0;

	for (const char *type = types; *type; type++, f++) {
		bool is_number = *type == 'i' || *type == 'd';

		*f = (struct field){ 0 };
		if (!is_number && !read_count(data, len, &at, &f->len))
			return 0;

		size_t bytes = is_number ? WORD : bytes_of(*type, f);

		if (bytes > len - at)
			return 0;
		if (is_number)
			memcpy(&f->u, data + at, WORD);
		else
			f->s = (const char *)data + at;
		at += bytes;
	}
	copy_out(types, out, at, scratch);
	return at;
}

char *sql_quote(const char *text)
{
	GString *out = g_string_new("'");

	for (; *text; text++) {
		if (g_ascii_isalnum(*text))
			g_string_append_c(out, *text);
		else
			g_string_append_printf(out, "\\x%02X", (unsigned char)*text);
	}
	return g_string_free(g_string_append_c(out, '\''), FALSE);
}

static char *as_set(const char *convert, const GString *list)
{
	return g_strdup_printf("(SELECT %s(arrayJoin(splitByChar(',', '%s'))) WHERE %d)", convert,
			       list->str + (list->len > 0), list->len > 0);
}

char *sql_numbers(const struct vector *numbers)
{
	g_autoptr(GString) list = g_string_new(NULL);

	VECTOR_EACH(const uint64_t, n, numbers)
		g_string_append_printf(list, ",%" PRIu64, *n);
	return numbers->len > 0 && numbers->len <= SHORT_LIST
		       ? g_strdup_printf("(%s)", list->str + 1)
		       : as_set("toUInt64OrZero", list);
}

char *sql_texts(const GPtrArray *texts)
{
	g_autoptr(GString) list = g_string_new(NULL);

	for (guint i = 0; i < texts->len; i++) {
		g_autofree char *hex = text_hex(texts->pdata[i], strlen(texts->pdata[i]));

		g_string_append_printf(list, ",%s", hex);
	}
	return as_set("unhex", list);
}
