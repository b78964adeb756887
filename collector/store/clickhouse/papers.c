#include "collector/store/clickhouse/papers.h"

#include "base/clock.h"
#include "base/fields.h"

/* Leaves room before it for the ages of migrated data. */
#define FIRST_CLOCK_NS (7200 * DAY)

struct reading {
	struct ch_session *session;
	json_t *papers;
};

static bool take_paper(void *reading, const struct field *row)
{
	struct reading *r = reading;
	json_t *body = json_loads(row[1].s, 0, NULL);

	if (!body)
		ch_fail(r->session, -EIO, "the store is damaged: the paper %s is not JSON",
			row[0].s);
	json_object_set_new(r->papers, row[0].s, body);
	return true;
}

static json_t *read_papers(struct ch_session *s, const char *kind, const char *condition)
{
	g_autofree char *of_kind = sql_quote(kind);
	struct reading r = { s, json_object() };

	ch_select(s, "ss", take_paper, &r,
		  "SELECT name, argMax(body, revision) FROM papers WHERE kind = %s AND %s"
		  " GROUP BY name ORDER BY name",
		  of_kind, condition);
	return r.papers;
}

json_t *ch_read_paper(struct ch_session *s, const char *kind, const char *name)
{
	g_autofree char *quoted = sql_quote(name), *named = g_strconcat("name = ", quoted, NULL);
	json_auto_t *found = read_papers(s, kind, named);

	return json_incref(json_object_get(found, name));
}

json_t *ch_read_papers(struct ch_session *s, const char *kind)
{
	return read_papers(s, kind, "1");
}

struct changes {
	json_t *known, *later;
	GPtrArray *names;
};

static bool take_revision(void *changes, const struct field *row)
{
	struct changes *c = changes;

	if (row[1].i > integer_at(c->known, row[0].s)) {
		json_object_set_new(c->later, row[0].s, json_integer(row[1].i));
		ch_take_text(c->names, row);
	}
	return true;
}

json_t *ch_read_changes(struct ch_session *s, const char *kind, json_t *revisions)
{
	g_autofree char *of_kind = sql_quote(kind);
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	json_auto_t *later = json_object();

	ch_select(s, "si", take_revision, &(struct changes){ revisions, later, names },
		  "SELECT name, max(revision) FROM papers WHERE kind = %s GROUP BY name", of_kind);

	g_autofree char *set = sql_texts(names), *named = g_strconcat("name IN ", set, NULL);
	json_t *papers = names->len ? read_papers(s, kind, named) : json_object();

	if (s->rc == 0)
		json_object_update(revisions, later);
	else
		json_object_clear(papers);
	return papers;
}

/* No clock alone orders revisions, but one helps where a replica has missed the last. */
void ch_write_paper(struct ch_session *s, const char *kind, const char *name, const json_t *body)
{
	g_autofree char *text = json_dumps(body, JSON_COMPACT);
	g_autofree char *of_kind = sql_quote(kind), *named = sql_quote(name);
	g_autofree char *quoted = sql_quote(text);

	ch_write(s,
		 "INSERT INTO papers (kind, name, revision, body) SELECT %s, %s,"
		 " greatest(last + 1, toInt64(toUInt32(now())) * 1000), %s FROM"
		 " (SELECT max(revision) AS last FROM papers WHERE kind = %s AND name = %s)",
		 of_kind, named, quoted, of_kind, named);
}

struct ch_books ch_read_books(struct ch_session *s)
{
	json_auto_t *b = ch_read_paper(s, PAPER_STORE, "books");

	if (!b)
		return (struct ch_books){ FIRST_CLOCK_NS, FIRST_CLOCK_NS };
	return (struct ch_books){ integer_at(b, "clock_ns"), integer_at(b, "rolled_ns"),
				  integer_at(b, "unrolled"), integer_at(b, "expired"),
				  integer_at(b, "detail_since_ns") };
}

void ch_write_books(struct ch_session *s, const struct ch_books *b)
{
	json_auto_t *body = json_pack("{sI sI sI sI sI}", "clock_ns", (json_int_t)b->clock_ns,
				      "rolled_ns", (json_int_t)b->rolled_ns, "unrolled",
				      (json_int_t)b->unrolled, "expired", (json_int_t)b->expired,
				      "detail_since_ns", (json_int_t)b->detail_since_ns);

	ch_write_paper(s, PAPER_STORE, "books", body);
}
