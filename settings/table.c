#include "settings/table.h"

#include <string.h>

#include "base/mask.h"
#include "base/units.h"

#define MAX_BYTES 0x1p40

int setting_text(char **field, const char *value, struct error *err)
{
	if (!*value)
		return error_set(err, -EINVAL, "it is empty; give it a value or leave it out");
	g_free(*field);
	*field = g_strdup(value);
	return 0;
}

char *setting_place(const struct settings *s, const char *setting)
{
	if (s->file && s->line)
		return g_strdup_printf("%s, line %zu: %s", s->file, s->line, setting);
	return s->file ? g_strdup_printf("%s: %s", s->file, setting) : g_strdup(setting);
}

/* A settings file names other files from its own folder. */
char *setting_path(const struct settings *s, const char *value)
{
	g_autofree char *folder = s->file ? g_path_get_dirname(s->file) : NULL;

	return folder && !g_path_is_absolute(value) ? g_build_filename(folder, value, NULL)
						    : g_strdup(value);
}

int setting_file(const struct settings *s, char **field, const char *value, struct error *err)
{
	g_autofree char *path = setting_path(s, value);

	return setting_text(field, *value ? path : "", err);
}

/* A flag is on by being there, and so has no value. */
int setting_switch(const struct settings *s, const char *value, bool *out, struct error *err)
{
	g_autofree char *word = g_ascii_strdown(value, -1);

	*out = !s->file || g_strv_contains((const char *[]){ "true", "yes", "on", NULL }, word);
	if (*out || g_strv_contains((const char *[]){ "false", "no", "off", NULL }, word))
		return 0;
	return error_set(err, -EINVAL, "cannot read '%s'; write true or false", value);
}

int setting_bytes(const char *value, const char *least, uint64_t *out, struct error *err)
{
	double bytes, least_bytes;

	if (parse_bytes(value, &bytes, err) < 0 || parse_bytes(least, &least_bytes, err) < 0)
		return -EINVAL;
	if (bytes < least_bytes || bytes > MAX_BYTES)
		return error_set(err, -EINVAL, "%s is out of range; use %s to 1024GiB", value,
				 least);
	*out = (uint64_t)bytes;
	return 0;
}

int setting_check_url(const char *value, const char *wanted, struct error *err)
{
	g_autoptr(GUri) uri = g_uri_parse(value, G_URI_FLAGS_NONE, NULL);
	const char *scheme = uri ? g_uri_get_scheme(uri) : "";
	g_autofree char *shown = g_strdup(value);

	mask_passwords(shown);
	/* A query is no part of such a URL, and may be someone's try at giving a token. */
	shown[strcspn(shown, "?") + (strchr(shown, '?') != NULL)] = 0;
	if ((strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0) || !g_uri_get_host(uri) ||
	    !*g_uri_get_host(uri) || strpbrk(g_uri_get_host(uri), ", ") ||
	    strstr(g_uri_get_path(uri), "://") || g_uri_get_query(uri) || g_uri_get_fragment(uri))
		return error_set(err, -EINVAL, "'%s' is not %s", shown, wanted);
	return 0;
}
