#include "collector/cluster/seat.h"

#include "base/fields.h"

static bool is_held(const json_t *paper)
{
	return *text_at(paper, "id");
}

bool seat_is_ours(const struct seat *s)
{
	return strcmp(text_at(s->paper, "id"), s->id) == 0 &&
	       strcmp(seat_holder(s), s->name) == 0 && s->may_take;
}

void seat_see(struct seat *s, json_t *paper, int64_t now_ns)
{
	bool is_first = !s->paper && !s->renewed_ns;

	json_decref(s->paper);
	s->paper = json_incref(paper);
	s->changed_ns = now_ns;
	if (!is_first && !s->is_named && is_held(paper) && !seat_is_ours(s))
		s->may_take = false;
}

void seat_lose_sight(struct seat *s, int64_t now_ns)
{
	s->changed_ns = now_ns;
}

bool seat_is_taken(const struct seat *s, int64_t now_ns)
{
	return is_held(s->paper) && now_ns - s->changed_ns < SEAT_LAPSE_NS;
}

const char *seat_holder(const struct seat *s)
{
	return text_at(s->paper, "name");
}

json_t *seat_renew(struct seat *s, int64_t now_ns)
{
	if (!s->may_take || (seat_is_taken(s, now_ns) && !seat_is_ours(s)) ||
	    (s->renewed_ns && now_ns - s->renewed_ns < SEAT_RENEWAL_NS))
		return NULL;
	s->renewed_ns = now_ns;
	return json_pack("{ss ss}", "name", s->name, "id", s->id);
}

json_t *seat_resign(const struct seat *s)
{
	return seat_is_ours(s) ? json_pack("{ss}", "name", s->name) : NULL;
}
