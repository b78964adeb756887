#include "collector/query/places.h"

#include "base/array.h"

#define MAX_PLACES 64

struct place {
	json_t *source;
	double cpu_ns;
};

void places_add(struct places *p, json_t *owned, double cpu_ns)
{
	json_auto_t *source = owned;

	if (json_object_get(source, "reason")) {
		if (!p->unknown)
			p->unknown = json_incref(source);
		return;
	}
	if (!p->known)
		p->known = ARRAY_OF(struct place);
	ARRAY_EACH(struct place, place, p->known) {
		if (json_equal(place->source, source)) {
			place->cpu_ns += cpu_ns;
			return;
		}
	}
	if (p->known->len < MAX_PLACES)
		g_array_append_vals(p->known, &(struct place){ json_incref(source), cpu_ns }, 1);
}

json_t *places_json(const struct places *p)
{
	if (!p->known)
		return json_incref(p->unknown);

	const struct place *best = ARRAY_AT(p->known, struct place, 0);
	ARRAY_EACH(const struct place, place, p->known) {
		if (place->cpu_ns > best->cpu_ns)
			best = place;
	}
	if (p->known->len > 1)
		json_object_set_new(best->source, "places", json_integer(p->known->len));
	return json_incref(best->source);
}

void places_clear(struct places *p)
{
	json_decref(g_steal_pointer(&p->unknown));
	if (!p->known)
		return;
	ARRAY_EACH(struct place, place, p->known)
		json_decref(place->source);
	g_array_unref(g_steal_pointer(&p->known));
}
