/* Has ClickHouse make roll-ups: minutes from slices, and each level from the one below. */
#include "collector/store/clickhouse/engine.h"
#include "collector/store/clickhouse/labels.h"
#include "collector/store/clickhouse/sums.h"
#include "collector/store/clickhouse/turns.h"

#define ROLL_SECONDS 900
/* After this long, the books and the longer periods have their turn. */
#define STINT_NS (5 * SECOND)
#define MOST_BATCHES 200000
#define ROLLING "&max_bytes_before_external_group_by=2000000000"

struct rolling {
	struct ch_member *member;
	struct ch_session session;
	const struct tending *tending;
	struct ch_books *books;
	uint64_t last_id;
	int64_t until_ns;
};

struct waiting {
	int64_t minute, oldest_ns, newest_ns, sources;
};

static bool is_due(const struct rolling *r, enum level level, const struct waiting *w)
{
	int64_t now_ns = r->books->clock_ns;

	return rollup_is_due(&(struct unrolled){ level, w->minute * MINUTE, now_ns - w->oldest_ns,
						 now_ns - w->newest_ns, w->sources },
			     r->tending);
}

/* The first of each stint is made whatever the time, so that no level starves. */
static bool has_time(struct rolling *r, bool is_first)
{
	bool has = is_first || monotonic_ns() < r->until_ns;

	r->member->has_more |= !has;
	return has && r->session.rc == 0;
}

/* The sums come from slices if `quantities` is set, and else from other sums. */
static void add_sums(struct rolling *r, const struct turn *t, enum shape shape,
		     const char *condition, size_t quantities)
{
	const char *const labels[] = { "service", "service_labels",
				       shape == SHAPE_HOSTS ? "host_labels" : "materialize('')",
				       NULL };
	struct grouping by = shape_grouping(shape);
	struct summing summing = { &by, labels, condition, 0, INT64_MAX, quantities };

	by.step_ns = 0;

	g_autofree char *query = (quantities ? sums_of_slices : sums_of_sums)(&summing);
	g_autofree char *columns = ch_table_columns(TABLE_SUMS);

	ch_write(&r->session,
		 "INSERT INTO %s SELECT toInt64(%" PRId64
		 ") AS k, toInt64(%d) AS l, toInt64(%d) AS s,"
		 " toUInt64(%" PRId64 ") AS h, toUInt64(%" PRId64 ") AS m, toUInt64(%" PRIu64
		 ") AS t,"
		 " label0, label1, label2, charged, counter_set, quantities, exact, all_totals,"
		 " all_peaks FROM (%s)",
		 columns, t->kept_ns, t->level, shape, t->minute / 60, t->minute, t->id, query);
}

/* Until the row is known to be there, no other turn may take what it names. */
static void confirm(struct rolling *r)
{
	ch_fill(&r->session, TABLE_TURNS, &r->member->unsure_turn);
	if (r->session.rc == 0)
		vector_clear(&r->member->unsure_turn);
}

static void commit(struct rolling *r, const struct turn *t, const struct vector *sources,
		   const struct vector *batches)
{
	if (!ch_is_tender(r->member->store))
		ch_fail(&r->session, -ECANCELED, "this collector no longer tends the store");
	if (r->session.rc < 0)
		return;
	turn_put(t, sources, batches, &r->member->unsure_turn);
	confirm(r);
	r->last_id = t->id;
}

static struct turn next_turn(const struct rolling *r, enum level level, const struct waiting *w)
{
	return (struct turn){ level, w->minute, turn_id_after(r->last_id), r->books->clock_ns,
			      w->oldest_ns };
}

/* Returns whether it took all that waited. */
static bool roll_minute(struct rolling *r, const struct waiting *w)
{
	struct turn t = next_turn(r, LEVEL_MINUTE, w);
	g_autofree char *minute = turns_stretch(w->minute * MINUTE, w->minute * MINUTE + 1);
	g_autofree char *pending = turns_pending(r->books, r->last_id, minute);
	AUTO_VECTOR struct vector batches = { 0 };

	ch_select(&r->session, "i", ch_take_number, &batches,
		  "SELECT DISTINCT batch FROM slices WHERE " IS_MARKER " AND %s LIMIT %d", pending,
		  MOST_BATCHES);

	g_autofree char *keys = sql_numbers(&batches);
	g_autofree char *chosen = g_strdup_printf("%s AND batch IN %s", minute, keys);
	size_t quantities = (size_t)ch_integer(
		&r->session, "SELECT toInt64(max(quantities)) FROM slices WHERE %s", chosen);
	g_autoptr(GArray) itself = g_array_append_val(ARRAY_OF(struct turn), t);
	g_autofree char *of_hosts = turns_sums(itself, SHAPE_HOSTS);

	add_sums(r, &t, SHAPE_FUNCTIONS, chosen, MAX(quantities, 1));
	add_sums(r, &t, SHAPE_HOSTS, chosen, MAX(quantities, 1));
	add_sums(r, &t, SHAPE_SERVICES, of_hosts, 0);
	commit(r, &t, &(struct vector){ 0 }, &batches);
	r->member->has_more |= batches.len == MOST_BATCHES;
	return r->session.rc == 0 && batches.len < MOST_BATCHES;
}

static bool take_waiting(void *array, const struct field *row)
{
	g_array_append_vals(array, &(struct waiting){ row[0].i, row[1].i, row[2].i, row[3].i }, 1);
	return true;
}

/* The fullest go first, as they cost queries the most. */
static void roll_minutes(struct rolling *r)
{
	g_autoptr(GArray) all = ARRAY_OF(struct waiting);
	g_autofree char *pending = turns_pending(r->books, r->last_id, "1");
	int64_t rolled_ns = r->books->clock_ns - SETTLING_NS, unrolled = 0, made = 0;

	if (r->member->store->insert_ns)
		rolled_ns = MIN(rolled_ns, r->member->sealed_ns);
	ch_select(&r->session, "iiii", take_waiting, all,
		  "SELECT minute, min(kept_ns), max(kept_ns), uniqExact(batch) AS n FROM slices"
		  " WHERE " IS_MARKER " AND %s GROUP BY minute ORDER BY n DESC, minute",
		  pending);
	ARRAY_EACH(const struct waiting, w, all) {
		if (is_due(r, LEVEL_MINUTE, w) && has_time(r, made++ == 0) && roll_minute(r, w))
			continue;
		rolled_ns = MIN(rolled_ns, w->oldest_ns);
		unrolled += w->sources;
	}
	if (r->session.rc < 0)
		return;
	r->books->unrolled = unrolled;
	/* What the replica lacks may have come long ago. */
	if (!ch_shard_is_behind(r->session.shard))
		r->books->rolled_ns = MAX(r->books->rolled_ns, rolled_ns);
}

static void roll_turns(struct rolling *r, enum level level, const struct waiting *w,
		       const GArray *sources)
{
	struct turn t = next_turn(r, level, w);
	AUTO_VECTOR struct vector ids = { 0 };

	for (enum shape shape = 0; shape < SHAPES; shape++) {
		g_autofree char *condition = turns_sums(sources, shape);

		add_sums(r, &t, shape, condition, 0);
	}
	ARRAY_EACH(const struct turn, source, sources)
		VECTOR_ADD(&ids, uint64_t, source->id);
	commit(r, &t, &ids, &(struct vector){ 0 });
}

static void roll_level(struct rolling *r, enum level level)
{
	g_autoptr(GArray) all = turns_read(&r->session, 0, INT64_MAX);
	int64_t length = level_period_ns[level] / MINUTE, made = 0;

	for (guint i = 0; i < all->len;) {
		struct waiting w = { ARRAY_AT(all, struct turn, i)->minute / length * length,
				     INT64_MAX };
		g_autoptr(GArray) sources = ARRAY_OF(struct turn);

		for (; i < all->len && ARRAY_AT(all, struct turn, i)->minute < w.minute + length;
		     i++) {
			const struct turn *t = ARRAY_AT(all, struct turn, i);

			if (t->level != level - 1 || t->covered)
				continue;
			g_array_append_vals(sources, t, 1);
			w = (struct waiting){ w.minute, MIN(w.oldest_ns, t->oldest_ns),
					      MAX(w.newest_ns, t->kept_ns), w.sources + 1 };
		}
		if (w.sources && is_due(r, level, &w) && has_time(r, made++ == 0))
			roll_turns(r, level, &w, sources);
	}
}

/* A replica that lacks a turn would make it again, and one that lacks sums would leave them out. */
static bool is_settled(struct ch_session *s)
{
	return !ch_integer(
		s, "SELECT toInt64(sum(inserts_in_queue + is_readonly)) FROM system.replicas"
		   " WHERE database = currentDatabase() AND table IN ('turns', 'sums')");
}

int ch_roll(struct ch_member *m, const struct tending *t, struct ch_books *books, struct error *err)
{
	struct rolling r = { m, ch_begin(&m->shard, ROLL_SECONDS, &m->store->interrupted), t, books,
			     .until_ns = monotonic_ns() + STINT_NS };

	r.session.is_pinned = true;
	r.session.settings = ROLLING;
	confirm(&r);
	if (!is_settled(&r.session))
		return 0;
	r.last_id = (uint64_t)ch_integer(&r.session, "SELECT max(turn) FROM turns");
	roll_minutes(&r);
	for (enum level level = LEVEL_TEN_MINUTES; level < LEVELS; level++)
		roll_level(&r, level);
	return ch_end(&r.session, err) < 0 ? error_wrap(err, r.session.rc, "cannot make a roll-up")
					   : 0;
}
