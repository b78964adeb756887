#include "collector/export/census.h"

#include <string.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/prometheus.h"
#include "base/text.h"
#include "collector/export/accounts.h"
#include "collector/export/reading.h"
#include "collector/query/arrivals.h"
#include "collector/store/observations.h"

#define MAX_HOSTS 20000
#define MAX_NAMED_HOSTS 100
#define MAX_REASONS 32
#define HALF_LIFE_NS (5 * MINUTE)
/* Longer than any interval of an agent. */
#define FORGOTTEN_NS (15 * MINUTE)

enum state {
	REPORTING,
	SILENT,
	SKEWED,
	OVER_BUDGET,
	STATES,
};
static const char *const state_names[STATES] = { "reporting", "silent", "skewed", "over_budget" };

/* Of one host's recent batches; they fade. */
struct spending {
	double overhead_s, budget_s;
	int64_t heard_ns;
};

struct census {
	pthread_mutex_t lock;
	double capacity_s, overhead_s, budget_s, lost;
	GHashTable *losses; /* a reason to a double */
	GHashTable *hosts;  /* a name to its struct spending */
	int64_t swept_ns;
};

struct roll {
	int64_t unix_ns;
	double counts[STATES];
	GTree *named[STATES];
};

struct census *census_new(void)
{
	struct census *c = g_new(struct census, 1);

	*c = (struct census){
		.losses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
		.hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
	};
	pthread_mutex_init(&c->lock, NULL);
	return c;
}

void census_free(struct census *c)
{
	g_hash_table_unref(c->losses);
	g_hash_table_unref(c->hosts);
	pthread_mutex_destroy(&c->lock);
	g_free(c);
}

/* Zeros if the name is new. Past `most` names, all others share one. */
static void *slot_of(GHashTable *table, const char *name, size_t size, guint most)
{
	g_autofree char *safe = reading_safe(name);
	bool fits = g_hash_table_size(table) < most || g_hash_table_contains(table, safe);
	const char *key = fits ? safe : ACCOUNTS_REST;

	if (!g_hash_table_contains(table, key))
		g_hash_table_insert(table, g_strdup(key), g_malloc0(size));
	return g_hash_table_lookup(table, key);
}

static gboolean is_forgotten(void *name, void *spending, void *now_ns)
{
	return *(int64_t *)now_ns - ((struct spending *)spending)->heard_ns > FORGOTTEN_NS;
}

static void sweep(struct census *c, int64_t now_ns)
{
	if (now_ns - c->swept_ns < MINUTE)
		return;
	g_hash_table_foreach_remove(c->hosts, is_forgotten, &now_ns);
	c->swept_ns = now_ns;
}

void census_add(struct census *c, const struct batch *b, int64_t now_ns)
{
	double seconds = (double)b->duration_ns / SECOND,
	       overhead_s = batch_overhead_ns(b) / SECOND;
	double kept = b->budget_cores > 0 ? exp2(-(double)b->duration_ns / HALF_LIFE_NS) : 0;
	LOCKED(&c->lock);

	c->capacity_s += seconds * b->cpus;
	c->overhead_s += overhead_s;
	c->budget_s += seconds * b->budget_cores;
	ARRAY_EACH(const struct batch_loss, loss, b->losses) {
		*(double *)slot_of(c->losses, loss->reason, sizeof(double), MAX_REASONS) +=
			(double)loss->count;
		c->lost += loss->samples ? (double)loss->count : 0;
	}
	sweep(c, now_ns);

	struct spending *s = slot_of(c->hosts, batch_host(b), sizeof(*s), MAX_HOSTS);

	*s = (struct spending){ kept * s->overhead_s + (kept > 0 ? overhead_s : 0),
				kept * s->budget_s + seconds * b->budget_cores, now_ns };
}

/* The first by name are kept, so that alerts do not come and go with a table's order. */
static void enrol(struct roll *r, enum state state, const char *host)
{
	GTree *named = r->named[state];

	r->counts[state]++;
	if (state == REPORTING)
		return;
	g_tree_replace(named, reading_safe(host), NULL);
	if (g_tree_nnodes(named) > MAX_NAMED_HOSTS)
		g_tree_remove(named, g_tree_node_key(g_tree_node_last(named)));
}

static void on_contact(void *roll, const struct contact *contact)
{
	struct roll *r = roll;

	if (contact->heard_ns < r->unix_ns - ARRIVALS_REMEMBERED_NS)
		return;
	if (contact_is_silent(contact, r->unix_ns)) {
		enrol(r, SILENT, contact->host);
		return;
	}
	enrol(r, REPORTING, contact->host);
	if (contact_is_skewed(contact))
		enrol(r, SKEWED, contact->host);
}

static void skip_drops(void *ctx, const struct drop_sum *sum)
{
}

static void skip_gap(void *ctx, const struct run_gap *gap)
{
}

static int read_contacts(struct store *store, struct roll *r)
{
	AUTO_SELECTION struct selection no_time = { 0 };
	struct error unused;

	selection_init(&no_time);
	no_time.until_ns = 0;
	return store->ops->deliveries(
		store, &no_time, &(struct delivery_request){ on_contact, skip_drops, skip_gap, r },
		&unused);
}

static void put_sums(struct census *c, struct roll *r, int64_t now_ns, GString *out)
{
	GHashTableIter it;
	void *name, *value;
	double highest = 0;
	LOCKED(&c->lock);

	prometheus_put_one(out, "fleet_capacity_seconds_total", "CPU time that the hosts had.",
			   c->capacity_s);
	prometheus_put_one(out, "fleet_overhead_seconds_total", "CPU time that profiling took.",
			   c->overhead_s);
	prometheus_put_one(out, "fleet_budget_seconds_total", "CPU time that budgets allowed it.",
			   c->budget_s);
	prometheus_put_one(out, "fleet_lost_samples_total", "Samples that are in no batch.",
			   c->lost);
	prometheus_declare(out, "fleet_losses_total", "What agents lost or throttled.");
	for (g_hash_table_iter_init(&it, c->losses); g_hash_table_iter_next(&it, &name, &value);)
		prometheus_put(out, "fleet_losses_total", LABELS("reason", name), *(double *)value);
	sweep(c, now_ns);
	for (g_hash_table_iter_init(&it, c->hosts); g_hash_table_iter_next(&it, &name, &value);) {
		const struct spending *s = value;
		double used = s->budget_s > 0 ? s->overhead_s / s->budget_s : 0;

		highest = fmax(highest, used);
		if (used > 1)
			enrol(r, OVER_BUDGET, name);
	}
	if (highest > 0)
		prometheus_put_one(out, "fleet_highest_budget_ratio",
				   "The most that a host has lately spent of its budget.", highest);
}

void census_describe(struct census *c, struct store *store, int64_t now_ns, GString *out)
{
	struct roll r = { unix_ns() };

	for (enum state s = 0; s < STATES; s++)
		r.named[s] = g_tree_new_full(text_key_order, NULL, g_free, NULL);

	/* What the store cannot tell has no series. */
	enum state first = read_contacts(store, &r) == 0 ? REPORTING : OVER_BUDGET;

	put_sums(c, &r, now_ns, out);
	prometheus_declare(out, "fleet_hosts", "Hosts that were heard from within a day.");
	for (enum state s = first; s < STATES; s++)
		prometheus_put(out, "fleet_hosts", LABELS("state", state_names[s]), r.counts[s]);
	prometheus_declare(out, "fleet_host_trouble", "1 for the first hosts in each bad state.");
	for (enum state s = first; s < STATES; s++)
		for (GTreeNode *n = g_tree_node_first(r.named[s]); n; n = g_tree_node_next(n))
			prometheus_put(out, "fleet_host_trouble",
				       LABELS("host", g_tree_node_key(n), "state", state_names[s]),
				       1);
	for (enum state s = 0; s < STATES; s++)
		g_tree_unref(r.named[s]);
}
