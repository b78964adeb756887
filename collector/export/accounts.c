#include "collector/export/accounts.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"

/* Heat is CPU seconds, which fade. */
#define HALF_LIFE_NS (10 * MINUTE)
#define LEAST_HEAT 0.1
/* What it takes to win a place from another, so that chance does not. */
#define WINNING_FACTOR 2
#define WINNING_MARGIN 1
#define IDLE_NS HOUR
/* Of those without a place, this many are remembered, and twice as many more may come between. */
#define CANDIDATES 10000

/* A service or a function. */
struct account {
	char *name;
	struct account *owner;
	double heat;
	int64_t seen_ns;
	bool placed, pinned, shown;
	GHashTable *members; /* by name; NULL in a function */
	uint64_t used;
	size_t n;
	double *fresh, *total; /* the first are not yet in the second */
	double rank;
};

struct accounts {
	struct accounts_opts opts;
	struct account root;
	unsigned int opened; /* since the last pruning */
};

static void account_free(void *account)
{
	struct account *a = account;

	if (a->members)
		g_hash_table_unref(a->members);
	g_free(a->name);
	g_free(a->fresh);
	g_free(a->total);
	g_free(a);
}

static GHashTable *members_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, account_free);
}

struct accounts *accounts_new(struct accounts_opts opts)
{
	struct accounts *a = g_new(struct accounts, 1);

	*a = (struct accounts){ opts, { .placed = true, .members = members_new() } };
	return a;
}

void accounts_free(struct accounts *a)
{
	g_hash_table_unref(a->root.members);
	g_free(a);
}

static struct account *member(struct accounts *all, struct account *owner, const char *name,
			      bool pinned)
{
	struct account *a = g_hash_table_lookup(owner->members, name);

	if (a)
		return a;
	pinned |= strcmp(name, ACCOUNTS_REST) == 0;
	a = g_new(struct account, 1);
	*a = (struct account){ g_strdup(name), owner, .placed = pinned, .pinned = pinned,
			       .members = owner->owner ? NULL : members_new() };
	g_hash_table_insert(owner->members, a->name, a);
	all->opened++;
	return a;
}

/* A new array, which stays whole while members come and go. */
static GPtrArray *members_of(const struct account *owner)
{
	GPtrArray *all = g_ptr_array_sized_new(g_hash_table_size(owner->members));
	GHashTableIter it;
	void *a;

	for (g_hash_table_iter_init(&it, owner->members); g_hash_table_iter_next(&it, NULL, &a);)
		g_ptr_array_add(all, a);
	return all;
}

static double heat_at(const struct account *a, int64_t now_ns)
{
	return a->heat * exp2((double)MIN(a->seen_ns - now_ns, 0) / HALF_LIFE_NS);
}

static void warm(struct account *a, double seconds, int64_t now_ns)
{
	a->heat = heat_at(a, now_ns) + seconds;
	a->seen_ns = MAX(a->seen_ns, now_ns);
}

static void credit(struct account *function, const double *amounts, size_t n)
{
	if (n > function->n) {
		function->fresh = g_renew(double, function->fresh, n);
		function->total = g_renew(double, function->total, n);
	}
	for (; function->n < n; function->n++)
		function->fresh[function->n] = function->total[function->n] = 0;
	for (size_t i = 0; i < n; i++) {
		function->fresh[i] += amounts[i];
		function->owner->used |= (uint64_t)(amounts[i] > 0) << i;
	}
}

static int hottest_first(const void *pa, const void *pb)
{
	const struct account *a = *(struct account *const *)pa, *b = *(struct account *const *)pb;

	return a->rank != b->rank ? COMPARE(b->rank, a->rank) : strcmp(a->name, b->name);
}

static int by_name(const void *a, const void *b)
{
	return strcmp((*(struct account *const *)a)->name, (*(struct account *const *)b)->name);
}

static void elect(struct account *owner, unsigned int places, int64_t now_ns)
{
	g_autoptr(GPtrArray) all = members_of(owner);
	g_autoptr(GPtrArray) holders = g_ptr_array_new();
	g_autoptr(GPtrArray) rivals = g_ptr_array_new();

	for (guint i = 0; i < all->len; i++) {
		struct account *a = all->pdata[i];

		a->rank = heat_at(a, now_ns);
		if (a->pinned)
			continue;
		a->placed &= places && now_ns - a->seen_ns < IDLE_NS;
		if (a->placed)
			g_ptr_array_add(holders, a);
		else if (places && a->rank >= LEAST_HEAT && now_ns - a->seen_ns < IDLE_NS)
			g_ptr_array_add(rivals, a);
	}
	g_ptr_array_sort(holders, hottest_first);
	g_ptr_array_sort(rivals, hottest_first);
	for (guint i = 0, vacant = places - holders->len; i < rivals->len; i++) {
		struct account *rival = rivals->pdata[i];

		if (i >= vacant) {
			struct account *weakest =
				holders->len ? g_ptr_array_remove_index(holders, holders->len - 1)
					     : NULL;

			if (!weakest ||
			    rival->rank < WINNING_FACTOR * weakest->rank + WINNING_MARGIN)
				return;
			weakest->placed = false;
		}
		rival->placed = true;
	}
}

static bool is_listed(const struct account *a)
{
	return a->placed && a->owner->placed;
}

/* Only what no reader has seen moves on. Its past would look like a burst there. */
static void hand_over(struct accounts *all, struct account *f)
{
	struct account *service =
		f->owner->placed ? f->owner : member(all, &all->root, ACCOUNTS_REST, true);

	if (f->n)
		credit(member(all, service, f->pinned ? f->name : ACCOUNTS_REST, true), f->fresh,
		       f->n);
	f->n = 0;
	f->shown = false;
}

static void prune(GPtrArray *candidates, int64_t now_ns)
{
	g_autoptr(GPtrArray) services = g_ptr_array_new();

	if (candidates->len > CANDIDATES)
		g_ptr_array_sort(candidates, hottest_first);
	for (guint i = 0; i < candidates->len; i++) {
		struct account *a = candidates->pdata[i];

		if (i < CANDIDATES && now_ns - a->seen_ns < IDLE_NS)
			continue;
		/* A service takes its functions along, so it must outlast them here. */
		if (a->members)
			g_ptr_array_add(services, a);
		else
			g_hash_table_remove(a->owner->members, a->name);
	}
	for (guint i = 0; i < services->len; i++) {
		const struct account *s = services->pdata[i];

		g_hash_table_remove(s->owner->members, s->name);
	}
}

static void settle(struct accounts *all, int64_t now_ns)
{
	g_autoptr(GPtrArray) services = members_of(&all->root);
	g_autoptr(GPtrArray) candidates = g_ptr_array_new();

	elect(&all->root, all->opts.services, now_ns);
	for (guint s = 0; s < services->len; s++) {
		struct account *service = services->pdata[s];
		g_autoptr(GPtrArray) functions = members_of(service);

		elect(service, service->placed ? all->opts.functions : 0, now_ns);
		if (service->placed)
			member(all, service, ACCOUNTS_REST, true);
		else
			g_ptr_array_add(candidates, service);
		for (guint f = 0; f < functions->len; f++) {
			if (is_listed(functions->pdata[f]))
				continue;
			hand_over(all, functions->pdata[f]);
			g_ptr_array_add(candidates, functions->pdata[f]);
		}
	}
	prune(candidates, now_ns);
	all->opened = 0;
}

void accounts_add(struct accounts *all, const struct entry *e, int64_t now_ns)
{
	struct account *service = member(all, &all->root, e->service, false);
	bool is_rest =
		e->is_slight && !e->pinned && !g_hash_table_contains(service->members, e->function);
	struct account *function =
		member(all, service, is_rest ? ACCOUNTS_REST : e->function, e->pinned);

	warm(service, e->amounts[0], now_ns);
	warm(function, e->amounts[0], now_ns);
	credit(function, e->amounts, e->n);
	if (all->opened >= 2 * CANDIDATES)
		settle(all, now_ns);
}

static GPtrArray *listed_members(const struct account *owner)
{
	GPtrArray *all = members_of(owner);

	for (guint i = all->len; i-- > 0;)
		if (!is_listed(all->pdata[i]))
			g_ptr_array_remove_index_fast(all, i);
	g_ptr_array_sort(all, by_name);
	return all;
}

void accounts_list(struct accounts *all, int64_t now_ns, bool from_zero, series_fn *fn, void *ctx)
{
	settle(all, now_ns);

	g_autoptr(GPtrArray) services = listed_members(&all->root);

	for (guint s = 0; s < services->len; s++) {
		const struct account *service = services->pdata[s];
		g_autoptr(GPtrArray) functions = listed_members(service);

		for (guint i = 0; i < functions->len; i++) {
			struct account *f = functions->pdata[i];

			for (size_t q = 0; (f->shown || !from_zero) && q < f->n; q++) {
				f->total[q] += f->fresh[q];
				f->fresh[q] = 0;
			}
			f->shown = true;
			fn(ctx,
			   &(struct entry){ service->name, f->name, f->pinned, f->total, f->n },
			   service->used);
		}
	}
}
