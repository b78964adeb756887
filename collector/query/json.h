#pragma once

#include <glib.h>
#include <jansson.h>

/* An answer as text, ending in a newline. Twelve digits keep 0.1 from being 0.10000000000000001. */
static inline char *json_text(const json_t *json, size_t flags)
{
	g_autofree char *text = json_dumps(json, flags | JSON_REAL_PRECISION(12));

	return g_strconcat(text, "\n", NULL);
}
