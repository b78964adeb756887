#include "base/text.h"

#include <glib.h>
#include <stdint.h>
#include <string.h>

#define MAX_WORD 64
#define MAX_SUGGESTED 3
#define MAX_LISTED 30

static bool is_invisible(gunichar c)
{
	GUnicodeType type = g_unichar_type(c);

	return type == G_UNICODE_CONTROL || type == G_UNICODE_FORMAT ||
	       type == G_UNICODE_LINE_SEPARATOR || type == G_UNICODE_PARAGRAPH_SEPARATOR;
}

char *text_printable(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	GString *out = g_string_new(NULL);

	for (const char *p = valid; *p; p = g_utf8_next_char(p)) {
		gunichar c = g_utf8_get_char(p);

		if (is_invisible(c))
			g_string_append_printf(out, c < 0x100 ? "\\x%02x" : "\\u%04x", c);
		else
			g_string_append_unichar(out, c);
	}
	return g_string_free(out, FALSE);
}

char *text_valid_within(const char *text, size_t len, size_t most)
{
	const size_t longest_character = 4;
	char *valid =
		g_utf8_make_valid(text, (gssize)strnlen(text, MIN(len, most + longest_character)));

	if (strlen(valid) > most)
		*g_utf8_prev_char(valid + most + 1) = 0;
	return valid;
}

static size_t char_width(const char *p)
{
	gunichar c = g_utf8_get_char(p);

	if (g_unichar_iszerowidth(c))
		return 0;
	return g_unichar_iswide(c) ? 2 : 1;
}

size_t text_width(const char *text)
{
	size_t width = 0;

	for (const char *p = text; *p; p = g_utf8_next_char(p))
		width += char_width(p);
	return width;
}

char *text_fit(const char *text, size_t width)
{
	const char *end = text;

	if (text_width(text) <= width)
		return g_strdup(text);
	for (size_t used = 1; used + char_width(end) <= width; end = g_utf8_next_char(end))
		used += char_width(end);
	return g_strdup_printf("%.*s…", (int)(end - text), text);
}

static size_t edit_distance(const char *a, const char *b)
{
	size_t row[MAX_WORD + 1];
	size_t len = strnlen(b, MAX_WORD);

	for (size_t j = 0; j <= len; j++)
		row[j] = j;
	for (size_t i = 0; i < MAX_WORD && a[i]; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= len; j++) {
			bool same = g_ascii_tolower(a[i]) == g_ascii_tolower(b[j - 1]);
			size_t best = MIN(MIN(row[j], row[j - 1]) + 1, diagonal + !same);

			diagonal = row[j];
			row[j] = best;
		}
	}
	return row[len];
}

char *text_suggest(const char *word, const char *const *choices)
{
	g_autoptr(GPtrArray) nearest = g_ptr_array_new();
	size_t least = SIZE_MAX, n = 0;

	for (; choices[n]; n++) {
		size_t distance = edit_distance(word, choices[n]);

		if (distance < least)
			g_ptr_array_set_size(nearest, 0);
		least = MIN(least, distance);
		if (distance == least && nearest->len < MAX_SUGGESTED &&
		    !g_ptr_array_find_with_equal_func(nearest, choices[n], g_str_equal, NULL))
			g_ptr_array_add(nearest, (void *)choices[n]);
	}
	g_ptr_array_add(nearest, NULL);

	g_autofree char *few = g_strjoinv(" or ", (char **)nearest->pdata);
	if (least <= MAX(2, strlen(word) / 3))
		return g_strdup_printf("did you mean %s?", few);
	if (n > MAX_LISTED)
		return g_strdup_printf("the nearest is %s", few);

	g_autofree char *all = g_strjoinv(", ", (char **)choices);
	return g_strdup_printf("choose from %s", all);
}

char *text_hex(const void *bytes, size_t len)
{
	GString *out = g_string_new(NULL);

	for (size_t i = 0; i < len; i++)
		g_string_append_printf(out, "%02x", ((const unsigned char *)bytes)[i]);
	return g_string_free(out, FALSE);
}

char **text_list(const char *list)
{
	char **items = g_strsplit(list, ",", -1);
	size_t kept = 0;

	for (size_t i = 0; items[i]; i++) {
		if (*g_strstrip(items[i]))
			items[kept++] = items[i];
		else
			g_free(items[i]);
	}
	items[kept] = NULL;
	return items;
}

int text_order(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

char **text_urls(const char *list)
{
	return g_regex_split_simple("\\s*,\\s*(?=https?://)", list, G_REGEX_CASELESS | G_REGEX_RAW,
				    0);
}

int text_key_order(const void *a, const void *b, void *unused)
{
	return strcmp(a, b);
}
