#include "collector/store/clickhouse/turns.h"

#include "base/clock.h"
#include "collector/store/clickhouse/labels.h"

/* With a batch's key, this tells one of its minutes from all others. */
#define OF_MINUTE " + bitShiftLeft(minute, 36)"

struct reading {
	GArray *turns;
	GHashTable *sources;
};

static bool take_turn(void *reading, const struct field *row)
{
	struct reading *r = reading;
	struct turn t = { CLAMP(row[0].i, LEVEL_MINUTE, LEVEL_HOUR),
			  row[1].i,
			  row[2].u,
			  row[3].i,
			  row[4].i,
			  row[5].i };

	/* A row that was sent again comes twice. */
	if (!r->turns->len || ARRAY_AT(r->turns, struct turn, r->turns->len - 1)->id != t.id)
		g_array_append_val(r->turns, t);
	for (size_t i = 0; i < row[6].len; i++)
		g_hash_table_add(r->sources, GSIZE_TO_POINTER(row[6].integers[i]));
	return true;
}

GArray *turns_read(struct ch_session *s, int64_t first_minute, int64_t last_minute)
{
	g_autoptr(GHashTable) sources = g_hash_table_new(NULL, NULL);
	struct reading r = { ARRAY_OF(struct turn), sources };

	ch_select(s, "iiiiiiA", take_turn, &r,
		  "SELECT level, minute, turn, kept_ns, oldest_ns, covered, sources FROM turns"
		  " WHERE minute >= %" PRId64 " AND minute <= %" PRId64 " ORDER BY minute, turn",
		  first_minute, last_minute);
	ARRAY_EACH(struct turn, t, r.turns)
		t->covered |= g_hash_table_contains(sources, GSIZE_TO_POINTER(t->id));
	return r.turns;
}

uint64_t turns_last_id(const GArray *turns)
{
	uint64_t last = 0;

	ARRAY_EACH(const struct turn, t, turns)
		last = MAX(last, t->id);
	return last;
}

uint64_t turn_id_after(uint64_t last)
{
	return ((last >> 32) + 1) << 32 | g_random_int();
}

void turn_put(const struct turn *t, const struct vector *sources, const struct vector *batches,
	      struct vector *to)
{
	wire_put(to, "iiiiii", t->kept_ns, (int64_t)t->level, t->minute, t->id, t->oldest_ns,
		 (int64_t)t->covered);
	wire_array(to, sources->data, sources->len, sizeof(uint64_t));
	wire_array(to, batches->data, batches->len, sizeof(uint64_t));
}

/* The hour comes first in the tables' order. */
char *turns_minutes(const struct vector *minutes)
{
	AUTO_VECTOR struct vector hours = { 0 };

	VECTOR_EACH(const uint64_t, minute, minutes) {
		if (minute == minutes->data || minute[-1] / 60 != *minute / 60)
			VECTOR_ADD(&hours, uint64_t, *minute / 60);
	}

	g_autofree char *of_hours = sql_numbers(&hours), *of_minutes = sql_numbers(minutes);

	return g_strdup_printf("hour IN %s AND minute IN %s", of_hours, of_minutes);
}

char *turns_stretch(int64_t since_ns, int64_t until_ns)
{
	int64_t first = MAX(since_ns, 0) / MINUTE, last = MAX(until_ns - 1, 0) / MINUTE;

	return g_strdup_printf("hour >= %" PRId64 " AND hour <= %" PRId64 " AND minute >= %" PRId64
			       " AND minute <= %" PRId64,
			       first / 60, last / 60, first, last);
}

char *turns_sums(const GArray *turns, enum shape shape)
{
	AUTO_VECTOR struct vector ids = { 0 };
	g_autoptr(GString) places = g_string_new("0");

	for (enum level level = LEVEL_MINUTE; level < LEVELS; level++) {
		AUTO_VECTOR struct vector minutes = { 0 };

		ARRAY_EACH(const struct turn, t, turns) {
			if (t->level != level)
				continue;
			VECTOR_ADD(&minutes, uint64_t, (uint64_t)t->minute);
			VECTOR_ADD(&ids, uint64_t, t->id);
		}

		g_autofree char *within = turns_minutes(&minutes);

		if (minutes.len)
			g_string_append_printf(places, " OR (level = %d AND %s)", level, within);
	}

	g_autofree char *set = sql_numbers(&ids);

	return g_strdup_printf("shape = %d AND (%s) AND turn IN %s", shape,
			       places->str + (ids.len ? strlen("0 OR ") : 0), set);
}

char *turns_pending(const struct ch_books *books, uint64_t last_id, const char *minutes)
{
	g_autofree char *recent =
		g_strdup_printf("%s AND kept_ns >= %" PRId64, minutes, books->rolled_ns);

	return g_strdup_printf(
		"%s AND batch" OF_MINUTE " NOT IN (SELECT arrayJoin(batches)" OF_MINUTE
		" FROM turns WHERE level = %d AND turn <= %" PRIu64
		" AND minute IN (SELECT minute FROM slices WHERE " IS_MARKER " AND %s))",
		recent, LEVEL_MINUTE, last_id, recent);
}
