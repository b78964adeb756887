#include "collector/cluster/news.h"

#include "collector/store/clickhouse/schema.h"

/* Every host polls within this, so a collector that starts learns of them all. */
#define RECENT_SECONDS 120
#define FORGOTTEN_NS (10 * MINUTE)
#define NOW "toInt64(toUInt32(now()))"

struct cursor {
	uint64_t serial;
	int64_t moved_ns;
};

struct reading {
	struct news *news;
	news_fn *fn;
	void *ctx;
};

void news_init(struct news *n)
{
	*n = (struct news){ (uint64_t)g_random_int() << 32 | g_random_int(),
			    .cursors = g_hash_table_new_full(NULL, NULL, NULL, g_free) };
}

void news_clear(struct news *n)
{
	g_hash_table_unref(n->cursors);
}

void news_post(struct news *n, struct ch_session *s, const json_t *message)
{
	g_autofree char *text = json_dumps(message, JSON_COMPACT);
	AUTO_VECTOR struct vector row = { 0 };

	wire_put(&row, "iis", n->writer, ++n->serial, text);
	ch_fill(s, TABLE_NEWS, &row);
}

static bool take_message(void *reading, const struct field *row)
{
	const struct reading *r = reading;
	void *writer = GSIZE_TO_POINTER(row[0].u);
	const struct cursor *had = g_hash_table_lookup(r->news->cursors, writer);

	if (had && had->serial >= row[1].u)
		return true;

	json_auto_t *message = json_loads(row[2].s, 0, NULL);

	g_hash_table_insert(r->news->cursors, writer,
			    g_memdup2(&(struct cursor){ row[1].u, monotonic_ns() }, sizeof(*had)));
	r->fn(r->ctx, message, MAX(row[3].i, 0) * SECOND);
	return true;
}

void news_read(struct news *n, struct ch_session *s, news_fn *fn, void *ctx)
{
	g_autoptr(GString) unread = g_string_new(NULL);
	GHashTableIter it;
	void *writer, *cursor;

	for (g_hash_table_iter_init(&it, n->cursors);
	     g_hash_table_iter_next(&it, &writer, &cursor);) {
		const struct cursor *c = cursor;

		if (monotonic_ns() - c->moved_ns > FORGOTTEN_NS)
			g_hash_table_iter_remove(&it);
		else
			g_string_append_printf(unread,
					       " AND (writer != %zu OR serial > %" PRIu64 ")",
					       GPOINTER_TO_SIZE(writer), c->serial);
	}
	ch_select(s, "iisi", take_message, &(struct reading){ n, fn, ctx },
		  "SELECT writer, serial, body, " NOW " - posted_s FROM news"
		  " PREWHERE posted_s >= " NOW " - %d AND writer != %" PRIu64 "%s"
		  " ORDER BY posted_s, serial",
		  RECENT_SECONDS, n->writer, unread->str);
}

void news_remove_old(struct ch_session *s)
{
	AUTO_VECTOR struct vector hours = { 0 };

	ch_select(s, "i", ch_take_number, &hours,
		  "SELECT DISTINCT intDiv(posted_s, 3600) AS hour FROM news"
		  " WHERE hour < intDiv(" NOW " - %d, 3600)",
		  RECENT_SECONDS);
	VECTOR_EACH(const uint64_t, hour, &hours)
		ch_exec(s, "ALTER TABLE news DROP PARTITION %" PRIu64, *hour);
}
