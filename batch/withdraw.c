#include "batch/withdraw.h"

#include <string.h>

#define NOWHERE UINT32_MAX

static void withdraw_counts(struct batch *b, const uint32_t *places)
{
	uint64_t *counts = (uint64_t *)(void *)b->counts->data;
	uint32_t kept = 0;

	ARRAY_EACH(struct batch_sample, s, b->samples) {
		uint32_t first = s->first_count,
			 n = ARRAY_AT(b->groups, struct batch_group, s->group)->n_counters;

		s->first_count = kept;
		for (uint32_t i = 0; verdict_is_valid(s->verdict) && i < n; i++)
			if (i != places[s->group])
				counts[kept++] = counts[first + i];
	}
	g_array_set_size(b->counts, kept);
}

static void withdraw_events(struct batch *b, const uint32_t *places)
{
	guint kept = 0;

	ARRAY_EACH(struct batch_event, e, b->events) {
		if (e->counter == places[e->group])
			continue;
		e->counter -= e->counter > places[e->group];
		*ARRAY_AT(b->events, struct batch_event, kept++) = *e;
	}
	g_array_set_size(b->events, kept);
}

static void withdraw_from_group(struct batch_group *g, uint32_t place)
{
	g->n_counters--;
	for (uint32_t i = place; i < g->n_counters; i++) {
		g->names[i] = g->names[i + 1];
		g->probes[i] = g->probes[i + 1];
		g->ways[i] = g->ways[i + 1];
	}
}

void batch_withdraw_counter(struct batch *b, const char *name, const char *reason)
{
	g_autofree uint32_t *places = g_new(uint32_t, b->groups->len + 1);
	struct batch_missing missing = { batch_text(b, name), batch_text(b, reason) };

	for (guint g = 0; g < b->groups->len; g++) {
		const struct batch_group *group = ARRAY_AT(b->groups, struct batch_group, g);

		places[g] = NOWHERE;
		for (uint32_t i = 0; i < group->n_counters; i++)
			places[g] = strcmp(group->names[i], name) == 0 ? i : places[g];
	}
	withdraw_counts(b, places);
	withdraw_events(b, places);
	for (guint g = 0; g < b->groups->len; g++)
		if (places[g] != NOWHERE)
			withdraw_from_group(ARRAY_AT(b->groups, struct batch_group, g), places[g]);
	if (b->missing->len < BATCH_MAX_GROUPS)
		g_array_append_val(b->missing, missing);
}
