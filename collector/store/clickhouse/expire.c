/* Retention. Whole partitions go, in the order in which they came, so no host's clock has a say. */
#include "base/lock.h"
#include "collector/store/clickhouse/engine.h"
#include "collector/store/clickhouse/presence.h"
#include "collector/store/clickhouse/turns.h"

#define EXPIRE_SECONDS 300

/* Each is kept for as long as any of the kinds before it has data of its time. */
enum kind {
	KIND_DETAIL,
	KIND_SHORT_SUMS,
	KIND_HOUR_SUMS,
	KIND_NAMES,
	KINDS,
};

/* A kind's tables, in the order in which their partitions go. What says that data is there, first.
 */
static const struct {
	int64_t span_ns;
	enum ch_table tables[5];
} kinds[KINDS] = {
	{ DETAIL_SPAN_NS, { TABLE_SLICES, TABLE_DROPS, TABLE_BATCHES, TABLES } },
	{ SUMS_SPAN_NS, { TABLE_TURNS, TABLE_SUMS, TABLES } },
	{ SUMS_SPAN_NS, { TABLE_TURNS, TABLE_SUMS, TABLES } },
	{ NAMES_SPAN_NS,
	  { TABLE_FUNCTIONS, TABLE_COUNTER_SETS, TABLE_CONTACTS, TABLE_ABSENT, TABLES } },
};

/* A kind's oldest partition. */
struct oldest {
	int64_t number;
	int64_t start_ns, end_ns; /* INT64_MAX if it has none */
	int64_t bytes;            /* of the whole kind */
};

struct holdings {
	struct oldest of[KINDS];
	int64_t pending_ns; /* when the oldest turn that is in no longer one was made */
	int64_t named_ns;   /* when the oldest batch of any turn came */
};

static enum kind kind_of(const char *table, int64_t partition)
{
	for (enum kind k = 0; k < KINDS; k++)
		for (const enum ch_table *t = kinds[k].tables; *t != TABLES; t++)
			if (strcmp(ch_table_name(*t), table) == 0)
				return k == KIND_SHORT_SUMS && partition % 2 ? KIND_HOUR_SUMS : k;
	return KINDS;
}

static bool take_partition(void *holdings, const struct field *row)
{
	enum kind k = kind_of(row[0].s, row[1].i);

	if (k == KINDS)
		return true;

	struct oldest *o = &((struct holdings *)holdings)->of[k];
	int64_t span_ns = kinds[k].span_ns;
	int64_t start_ns = (span_ns == SUMS_SPAN_NS ? row[1].i / 2 : row[1].i) * span_ns;

	if (start_ns < o->start_ns)
		*o = (struct oldest){ row[1].i, start_ns, start_ns + span_ns, o->bytes };
	o->bytes += row[2].i;
	return true;
}

static struct holdings read_holdings(struct ch_session *s)
{
	g_autoptr(GArray) turns = turns_read(s, 0, INT64_MAX);
	struct holdings h = { .pending_ns = INT64_MAX, INT64_MAX };

	for (enum kind k = 0; k < KINDS; k++)
		h.of[k].start_ns = h.of[k].end_ns = INT64_MAX;
	ch_select(s, "sii", take_partition, &h,
		  "SELECT table, toInt64OrZero(partition), sum(bytes_on_disk) FROM system.parts"
		  " WHERE active AND database = currentDatabase() AND rows > 0"
		  " GROUP BY table, partition");
	ARRAY_EACH(const struct turn, t, turns) {
		h.named_ns = MIN(h.named_ns, t->oldest_ns);
		if (t->level != LEVEL_HOUR && !t->covered)
			h.pending_ns = MIN(h.pending_ns, t->kept_ns);
	}
	return h;
}

/* Whether nothing is being added to the kind's oldest partition, and nothing rests on it. */
static bool is_free(const struct holdings *h, enum kind k, const struct ch_books *books)
{
	int64_t end_ns = h->of[k].end_ns;

	for (enum kind before = 0; before < k; before++)
		if (h->of[before].start_ns < end_ns)
			return false;
	return end_ns <= books->rolled_ns && (k != KIND_SHORT_SUMS || end_ns <= h->pending_ns) &&
	       (k != KIND_NAMES || end_ns <= h->named_ns);
}

/* Hourly sums and their names may have half of the room, and more while batches do not need it. */
static enum kind choose(const struct holdings *h, const struct ch_books *books,
			const struct retention *r, bool holds_for_others)
{
	int64_t lasting = h->of[KIND_HOUR_SUMS].bytes + h->of[KIND_NAMES].bytes;
	bool is_full =
		lasting + h->of[KIND_DETAIL].bytes + h->of[KIND_SHORT_SUMS].bytes > r->max_bytes;

	if (is_free(h, KIND_SHORT_SUMS, books) &&
	    (!holds_for_others || is_full ||
	     books->clock_ns - h->of[KIND_SHORT_SUMS].end_ns >= r->detail_ns))
		return KIND_SHORT_SUMS;
	if (is_free(h, KIND_NAMES, books))
		return KIND_NAMES;
	if (is_free(h, KIND_HOUR_SUMS, books) &&
	    (books->clock_ns - h->of[KIND_HOUR_SUMS].end_ns >= r->hours_ns ||
	     (is_full && lasting > r->max_bytes / 2)))
		return KIND_HOUR_SUMS;
	if (is_free(h, KIND_DETAIL, books) &&
	    (books->clock_ns - h->of[KIND_DETAIL].end_ns >= r->detail_ns || is_full))
		return KIND_DETAIL;
	return KINDS;
}

/*
 * A batch that ended by detail_since_ns is refused from now on, and all are remembered. That time
 * cannot go back, so it is the earliest by three clocks: the host's, ours then, and ours now.
 * Gives how many there are.
 */
static int64_t note_removal(struct ch_session *s, const struct oldest *o, const struct tending *t,
			    struct ch_books *books)
{
	g_autofree char *theirs =
		g_strdup_printf("FROM batches WHERE kept_ns >= %" PRId64 " AND kept_ns < %" PRId64,
				o->start_ns, o->end_ns);
	g_autofree char *columns = ch_table_columns(TABLE_ABSENT);
	int64_t found[2];

	ch_integers(s, found, 2,
		    "SELECT uniqExact(batch),"
		    " max(least(least(end_ns, received_ns), kept_ns + toInt64(%" PRId64 "))) %s",
		    t->unix_ns - books->clock_ns, theirs);
	ch_write(s,
		 "INSERT INTO %s SELECT toInt64(%" PRId64 "), " PRESENCE_WORDS
		 ", toInt64(%d) %s" PRESENCE_GROUPS,
		 columns, books->clock_ns, BATCH_EXPIRED, theirs);
	if (s->rc == 0)
		books->detail_since_ns = MAX(books->detail_since_ns, found[1]);
	ch_write_books(s, books);
	return found[0];
}

/* Its roll-ups come before their batches, and until then look as if those had gone. */
static bool may_be_migrating(struct ch_store *store)
{
	struct error unused;

	if (ch_refresh_layout(store, &unused) < 0)
		return true;

	LOCKED(&store->lock);

	return store->inherited.lack != NULL;
}

int ch_expire(struct ch_member *m, const struct tending *t, struct ch_books *books,
	      struct error *err)
{
	struct ch_session s = ch_begin(&m->shard, EXPIRE_SECONDS, &m->store->interrupted);
	struct holdings h = read_holdings(&s);
	/* A migration puts all its roll-ups in the first shard. */
	enum kind k =
		choose(&h, books, &t->retention, m->shard.number == 0 && m->store->n_members > 1);

	if (k != KINDS && !ch_shard_is_behind(&m->shard) && !may_be_migrating(m->store)) {
		int64_t batches = k == KIND_DETAIL ? note_removal(&s, &h.of[k], t, books) : 0;

		for (const enum ch_table *table = kinds[k].tables; *table != TABLES; table++)
			ch_exec(&s, "ALTER TABLE %s DROP PARTITION %" PRId64, ch_table_name(*table),
				h.of[k].number);
		books->expired += s.rc == 0 ? batches : 0;
		m->has_more |= s.rc == 0;
	}
	return ch_end(&s, err) < 0 ? error_wrap(err, s.rc, "cannot remove old data") : 0;
}
