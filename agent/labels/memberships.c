#include "agent/labels/memberships.h"

#define TIDY_ABOVE (ADMISSION_SETS * ADMISSION_WAYS * 5 / 4)

struct memberships {
	const struct settings *settings;
	volatile __u64 *admissions;
	GHashTable *by_id;
};

static void membership_free(void *membership)
{
	for (enum cgroup_path p = 0; p < PATHS; p++)
		g_free(((struct membership *)membership)->paths[p]);
	g_free(membership);
}

struct memberships *memberships_new(const struct settings *settings, volatile __u64 *admissions)
{
	struct memberships *table = g_new(struct memberships, 1);

	*table = (struct memberships){ settings, admissions,
				       g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
							     membership_free) };
	return table;
}

void memberships_learn(void *memberships, const struct membership_record *r, size_t text_bytes)
{
	struct memberships *table = memberships;
	struct membership *m = g_new(struct membership, 1);
	g_autofree char *text = g_strndup(r->text, r->whole ? text_bytes : 0);

	*m = (struct membership){ r->membership, cgroup_parse(text), r->matches, r->whole };
	m->admitted = m->whole && filter_admits(table->settings, &m->labels, m->matches);
	if (table->settings->totals) {
		m->paths[PATH_UNIFIED] = cgroup_path_in(text, HIERARCHY_UNIFIED);
		m->paths[PATH_CPU] = cgroup_path_in(text, HIERARCHY_CPU);
	}
	g_hash_table_replace(table->by_id, &m->id, m);
}

static volatile __u64 *set_of(const struct memberships *table, uint64_t id)
{
	return table->admissions + ADMISSION_SET(id) * ADMISSION_WAYS;
}

static bool is_entry_of(uint64_t entry, uint64_t id)
{
	return (entry ^ id) >> ADMISSION_BITS == 0;
}

/* Two CPUs can enter one membership at once, and a third can give its place to another. */
static void replace_entries(struct memberships *table, uint64_t id, uint64_t entry)
{
	volatile __u64 *set = set_of(table, id);

	for (size_t way = 0; way < ADMISSION_WAYS; way++) {
		__u64 seen = set[way];

		if (is_entry_of(seen, id))
			__sync_bool_compare_and_swap(&set[way], seen, entry);
	}
}

const struct membership *memberships_find(struct memberships *table, uint64_t id)
{
	const struct membership *m = g_hash_table_lookup(table->by_id, &id);

	if (!m)
		replace_entries(table, id, ADMISSION_NONE);
	return m;
}

void memberships_answer(struct memberships *table, const struct membership *m)
{
	/* What cannot be judged stays pending, so that its samples are counted. */
	if (m->whole)
		replace_entries(table, m->id,
				m->id | (m->admitted ? ADMISSION_GRANTED : ADMISSION_REFUSED));
}

static gboolean is_forgotten(void *id, void *membership, void *table)
{
	const struct membership *m = membership;

	for (size_t way = 0; way < ADMISSION_WAYS; way++)
		if (is_entry_of(set_of(table, m->id)[way], m->id))
			return false;
	return true;
}

void memberships_tidy(struct memberships *table)
{
	if (g_hash_table_size(table->by_id) > TIDY_ABOVE)
		g_hash_table_foreach_remove(table->by_id, is_forgotten, table);
}

void memberships_free(struct memberships *table)
{
	if (!table)
		return;
	g_hash_table_unref(table->by_id);
	g_free(table);
}
