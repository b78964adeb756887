#include "collector/query/arrivals.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define MOST_GAPS 20
/* Well above the time that an upload takes, which is part of the difference. */
#define SKEWED_NS (10 * SECOND)
#define SILENT_INTERVALS 3
#define SILENT_GRACE_NS (5 * SECOND)

struct standing {
	struct contact contact; /* zeros if there was none, as in a recording; without its host */
	json_t *drops, *gaps;
	double reported, refused_unmarked, unexplained;
	bool described;
};

struct arrivals {
	const struct question *question;
	GHashTable *hosts;
};

static void standing_free(void *standing)
{
	struct standing *s = standing;

	json_decref(s->drops);
	json_decref(s->gaps);
	g_free(s);
}

static struct standing *standing_of(struct arrivals *a, const char *host)
{
	struct standing *s = g_hash_table_lookup(a->hosts, host);

	if (!s) {
		s = g_new(struct standing, 1);
		*s = (struct standing){ .drops = json_object(), .gaps = json_array() };
		g_hash_table_insert(a->hosts, g_strdup(host), s);
	}
	return s;
}

static void add_contact(void *arrivals, const struct contact *contact)
{
	struct standing *s = standing_of(arrivals, contact->host);

	s->contact = *contact;
	s->contact.host = NULL;
}

static void add_drops(void *arrivals, const struct drop_sum *sum)
{
	struct standing *s = standing_of(arrivals, sum->host);
	double before = json_number_value(json_object_get(s->drops, sum->reason));

	json_object_set_new(s->drops, sum->reason, json_count(before + (double)sum->batches));
	*(sum->postmarked ? &s->reported : &s->refused_unmarked) += (double)sum->batches;
}

static void add_gap(void *arrivals, const struct run_gap *gap)
{
	struct standing *s = standing_of(arrivals, gap->host);

	if (gap->postmarked)
		s->unexplained += (double)(gap->batches - gap->dropped);
	if (json_array_size(s->gaps) < MOST_GAPS)
		json_array_append_new(
			s->gaps,
			json_pack("{ss? ss sI sI}", "since",
				  gap->since_ns ? format_time(gap->since_ns).text : NULL, "until",
				  format_time(gap->until_ns).text, "batches",
				  (json_int_t)gap->batches, "dropped", (json_int_t)gap->dropped));
}

int arrivals_read(const struct question *q, struct arrivals **out, struct error *err)
{
	struct arrivals *a = *out = g_new(struct arrivals, 1);

	*a = (struct arrivals){ q, g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							 standing_free) };
	return q->store->ops->deliveries(
		q->store, q->selection,
		&(struct delivery_request){ add_contact, add_drops, add_gap, a }, err);
}

void arrivals_free(struct arrivals *a)
{
	g_hash_table_unref(a->hosts);
	g_free(a);
}

bool contact_is_silent(const struct contact *c, int64_t now_ns)
{
	return c->heard_ns &&
	       (now_ns - c->heard_ns - SILENT_GRACE_NS) / SILENT_INTERVALS > c->interval_ns;
}

bool contact_is_skewed(const struct contact *c)
{
	return c->postmarked && llabs(c->skew_ns) > SKEWED_NS;
}

/* What still waits in the spool fills gaps. An agent without postmarks counts refusals itself. */
static double count_lost(const struct standing *s, double unreported)
{
	return s->reported + fmax(0, s->unexplained - (double)s->contact.waiting) +
	       fmax(s->refused_unmarked, unreported);
}

json_t *arrivals_of_host(struct arrivals *a, const char *host, double unreported)
{
	struct standing *s = standing_of(a, host);
	const struct contact *c = &s->contact;
	bool silent = contact_is_silent(c, a->question->now_ns);

	s->described = true;
	return json_pack("{so so? sO sO sb ss? so? so?}", "batches_lost",
			 json_count(count_lost(s, unreported)), "batches_waiting",
			 c->postmarked ? json_integer(c->waiting) : NULL, "drops", s->drops, "gaps",
			 s->gaps, "silent", silent, "silent_since",
			 silent ? format_time(c->heard_ns).text : NULL, "clock_skew_seconds",
			 c->postmarked ? json_real(round((double)c->skew_ns / MS) / 1000) : NULL,
			 "skewed", c->postmarked ? json_boolean(contact_is_skewed(c)) : NULL);
}

static bool is_notable(const struct standing *s, const struct question *q)
{
	const struct contact *c = &s->contact;

	return !s->described && c->selected &&
	       c->heard_ns >= q->selection->since_ns - ARRIVALS_REMEMBERED_NS &&
	       (contact_is_silent(c, q->now_ns) || contact_is_skewed(c) ||
		json_object_size(s->drops) > 0);
}

json_t *arrivals_of_others(struct arrivals *a)
{
	guint count;
	g_autofree const char **names =
		(const char **)g_hash_table_get_keys_as_array(a->hosts, &count);
	json_t *others = json_array();

	qsort(names, count, sizeof(*names), text_order);
	for (guint i = 0; i < count; i++) {
		if (!is_notable(standing_of(a, names[i]), a->question))
			continue;

		json_t *host = json_pack("{ss}", "host", names[i]);
		json_object_update_new(host, arrivals_of_host(a, names[i], 0));
		json_array_append_new(others, host);
	}
	return others;
}
