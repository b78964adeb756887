#include "batch/postmark.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

#define MAX_NUMBER (UINT64_C(1) << 48)

char *postmark_format(const struct postmark *p)
{
	GString *text = g_string_new(NULL);

	g_string_printf(text, "sent=%" PRId64 " waiting=%" PRIu64, MAX(p->sent_unix_ns, 0),
			p->waiting);
	for (const struct drop *d = p->drops; d < p->drops + p->n_drops; d++) {
		g_autofree char *run = text_hex(d->run_id, sizeof(d->run_id));

		g_string_append_printf(text, " dropped=%s:%" PRIu64 "-%" PRIu64 ":%s", run,
				       d->first, d->last, d->reason);
	}
	return g_string_free(text, FALSE);
}

static bool read_number(const char *text, uint64_t least, uint64_t most, uint64_t *out)
{
	return g_ascii_string_to_unsigned(text, 10, least, most, out, NULL);
}

static bool is_made_of(const char *text, const char *letters)
{
	return *text && !text[strspn(text, letters)];
}

static bool read_drop(const char *text, struct drop *d)
{
	g_auto(GStrv) parts = g_strsplit_set(text, ":-", 5);

	if (g_strv_length(parts) != 4 || strlen(parts[0]) != 2 * sizeof(d->run_id) ||
	    !is_made_of(parts[0], G_CSET_DIGITS "abcdef") ||
	    !is_made_of(parts[3], G_CSET_a_2_z "_"))
		return false;
	for (size_t i = 0; i < sizeof(d->run_id); i++)
		d->run_id[i] = (uint8_t)(g_ascii_xdigit_value(parts[0][2 * i]) * 16 +
					 g_ascii_xdigit_value(parts[0][2 * i + 1]));
	return read_number(parts[1], 0, MAX_NUMBER, &d->first) &&
	       read_number(parts[2], d->first, MAX_NUMBER, &d->last) &&
	       g_strlcpy(d->reason, parts[3], sizeof(d->reason)) < sizeof(d->reason);
}

static int read_word(const char *name, const char *value, struct postmark *p, struct error *err)
{
	bool right = true;

	if (strcmp(name, "sent") == 0) {
		right = read_number(value, 0, INT64_MAX, (uint64_t *)&p->sent_unix_ns);
	} else if (strcmp(name, "waiting") == 0) {
		right = read_number(value, 0, MAX_NUMBER, &p->waiting);
	} else if (strcmp(name, "dropped") == 0) {
		if (p->n_drops == POSTMARK_MAX_DROPS)
			return error_set(err, -EBADMSG, POSTMARK_HEADER ": the limit is %d drops",
					 POSTMARK_MAX_DROPS);
		right = read_drop(value, &p->drops[p->n_drops++]);
	}
	return right ? 0 : error_set(err, -EBADMSG, POSTMARK_HEADER ": cannot read '%s'", name);
}

int postmark_parse(const char *text, struct postmark *out, struct error *err)
{
	g_auto(GStrv) words = g_strsplit(text ? text : "", " ", -1);
	struct postmark p = { 0 };

	for (char **word = words; *word; word++) {
		char *value = strchr(*word, '=');

		if (!value)
			continue;
		*value++ = 0;
		if (read_word(*word, value, &p, err) < 0)
			return -EBADMSG;
	}
	*out = p;
	return 0;
}
