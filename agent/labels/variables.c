#include "agent/labels/variables.h"

#include <string.h>

#include "base/array.h"
#include "base/labels.h"
#include "settings/settings.h"

/* The entry after this one, or NULL if this one does not end. */
static const char *after(const char *entry, const char *end)
{
	const char *nul = memchr(entry, 0, (size_t)(end - entry));

	return nul ? nul + 1 : NULL;
}

/*
 * A process title runs on from the arguments into the first entry, and is padded with NULs or
 * spaces. What is left may be the tail of any variable, which can look like another.
 */
static bool is_overwritten(const char *bytes, size_t len)
{
	return len && (bytes[strcspn(bytes, "= ")] != '=' || memmem(bytes, len, "\0", 2));
}

static char *pick(const char *name, const char *bytes, const char *end)
{
	size_t len = strlen(name);

	for (const char *entry = bytes, *next; (next = after(entry, end)); entry = next) {
		if (strncmp(entry, name, len) != 0 || entry[len] != '=')
			continue;
		/* Then the program has split the value where it lay, as strtok() does. */
		if (after(next, end) && !strchr(next, '='))
			break;
		return label_value_of(entry + len + 1, SIZE_MAX);
	}
	return g_strdup("");
}

char **variables_pick(const GArray *wanted, const char *bytes, size_t len)
{
	if (len && (!after(bytes, bytes + len) || is_overwritten(bytes, len)))
		return NULL;

	char **values = g_new0(char *, wanted->len + 1);
	for (guint i = 0; i < wanted->len; i++)
		values[i] =
			pick(ARRAY_AT(wanted, struct env_label, i)->variable, bytes, bytes + len);
	return values;
}
