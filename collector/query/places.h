/* Where a row's function is in the source. Rows go by name, so there may be several such places. */
#pragma once

#include <glib.h>
#include <jansson.h>

struct places {
	GArray *known;   /* or NULL */
	json_t *unknown; /* the first source that had a reason instead */
};

/* Takes source, which is from namer_source(). */
void places_add(struct places *p, json_t *source, double cpu_ns);
/* A new reference to the one with the most time, with a count of "places" if there are several. */
json_t *places_json(const struct places *p);
void places_clear(struct places *p);
