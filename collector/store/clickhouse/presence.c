#include "collector/store/clickhouse/presence.h"

#define BITS 64

struct word {
	uint64_t run;
	int64_t number;
	uint64_t bits[WHEREABOUTS];
};

struct presence {
	GTree *words;
};

static int by_run_then_number(const void *pa, const void *pb, void *unused)
{
	const struct word *a = pa, *b = pb;

	return a->run != b->run ? COMPARE(a->run, b->run) : COMPARE(a->number, b->number);
}

struct presence *presence_new(void)
{
	struct presence *p = g_new(struct presence, 1);

	p->words = g_tree_new_full(by_run_then_number, NULL, g_free, NULL);
	return p;
}

void presence_free(struct presence *p)
{
	g_tree_unref(p->words);
	g_free(p);
}

static void add_bits(struct presence *p, struct word key, enum whereabouts where, uint64_t bits)
{
	struct word *w = g_tree_lookup(p->words, &key);

	if (!w) {
		w = g_memdup2(&key, sizeof(key));
		g_tree_insert(p->words, w, w);
	}
	w->bits[where] |= bits;
}

static bool take_word(void *presence, const struct field *row)
{
	add_bits(presence, (struct word){ row[0].u, row[1].i }, MIN(row[3].u, BATCH_STORED),
		 row[2].u);
	return true;
}

void presence_read(struct presence *p, struct ch_session *s, const struct vector *runs,
		   const char *condition, const char *of_words)
{
	g_autofree char *set = sql_numbers(runs);

	if (runs->len)
		ch_select(s, "iiii", take_word, p,
			  "SELECT " PRESENCE_WORDS ", toInt64(%d) FROM batches"
			  " WHERE run IN %s AND %s" PRESENCE_GROUPS " UNION ALL "
			  "SELECT run, word, bits, expired FROM absent WHERE run IN %s AND %s",
			  BATCH_STORED, set, condition, set, of_words);
}

void presence_add(struct presence *p, uint64_t run, int64_t sequence, enum whereabouts where)
{
	add_bits(p, (struct word){ run, sequence / BITS }, where, UINT64_C(1) << sequence % BITS);
}

void presence_put(const struct presence *p, int64_t kept_ns, struct vector *to)
{
	for (GTreeNode *at = g_tree_node_first(p->words); at; at = g_tree_node_next(at)) {
		const struct word *w = g_tree_node_value(at);

		for (int64_t where = 0; where < BATCH_STORED; where++)
			if (w->bits[where])
				wire_put(to, "iiiii", kept_ns, w->run, w->number, w->bits[where],
					 where);
	}
}

bool presence_has(const struct presence *p, uint64_t run, int64_t sequence, enum whereabouts where)
{
	const struct word *w = g_tree_lookup(p->words, &(struct word){ run, sequence / BITS });

	return w && w->bits[where] >> sequence % BITS & 1;
}

/* NULL unless the node is of that run. */
static const struct word *word_at(GTreeNode *at, uint64_t run)
{
	const struct word *w = at ? g_tree_node_value(at) : NULL;

	return w && w->run == run ? w : NULL;
}

static uint64_t bits_of(const struct word *w, bool only_expired)
{
	return w->bits[BATCH_EXPIRED] |
	       (only_expired ? 0 : w->bits[BATCH_PROMISED] | w->bits[BATCH_STORED]);
}

/* The word's bits for the batches that come before this one. */
static uint64_t below(const struct word *w, int64_t sequence)
{
	int64_t n = sequence - w->number * BITS;

	return n <= 0 ? 0 : n >= BITS ? UINT64_MAX : (UINT64_C(1) << n) - 1;
}

static int64_t count_within(const struct presence *p, uint64_t run, int64_t first, int64_t last,
			    bool expired)
{
	GTreeNode *at = g_tree_lower_bound(p->words, &(struct word){ run, first / BITS });
	int64_t count = 0;

	for (const struct word *w; (w = word_at(at, run)) && w->number <= last / BITS;
	     at = g_tree_node_next(at))
		count += __builtin_popcountll(bits_of(w, expired) & below(w, last + 1) &
					      ~below(w, first));
	return count;
}

int64_t presence_count(const struct presence *p, uint64_t run, int64_t first, int64_t last)
{
	return count_within(p, run, first, last, false);
}

int64_t presence_count_expired(const struct presence *p, uint64_t run, int64_t first, int64_t last)
{
	return count_within(p, run, first, last, true);
}

static int64_t last_before(const struct presence *p, uint64_t run, int64_t sequence, bool expired)
{
	GTreeNode *at = g_tree_upper_bound(p->words, &(struct word){ run, sequence / BITS });

	at = at ? g_tree_node_previous(at) : g_tree_node_last(p->words);
	for (const struct word *w; (w = word_at(at, run)); at = g_tree_node_previous(at)) {
		uint64_t bits = bits_of(w, expired) & below(w, sequence);

		if (bits)
			return w->number * BITS + BITS - 1 - __builtin_clzll(bits);
	}
	return -1;
}

int64_t presence_before(const struct presence *p, uint64_t run, int64_t sequence)
{
	return last_before(p, run, sequence, false);
}

int64_t presence_last_expired(const struct presence *p, uint64_t run)
{
	return last_before(p, run, INT64_MAX, true);
}
