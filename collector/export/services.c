#include "collector/export/services.h"

#include <string.h>

#include "base/lock.h"
#include "base/prometheus.h"
#include "collector/export/accounts.h"

enum amount {
	CPU,
	THROTTLED,
	PRESSURE,
	STEAL,
	FIRST_EVENT, /* each has its count, and then the CPU time in which that was counted */
};

#define MAX_EVENTS ((ACCOUNTS_MAX_AMOUNTS - FIRST_EVENT) / 2)
#define NO_AMOUNT ACCOUNTS_MAX_AMOUNTS

static const struct {
	const char *total, *series, *help;
} times[FIRST_EVENT] = {
	{ TOTAL_CPU, "service_cpu_seconds_total", "CPU time, counted at each context switch." },
	{ TOTAL_THROTTLED, "service_throttled_seconds_total",
	  "The time that its cgroups were throttled." },
	{ TOTAL_PRESSURE, "service_pressure_seconds_total",
	  "The time in which some task of its cgroups waited for a CPU." },
	{ NULL, "service_steal_seconds_total",
	  "Its CPU time, times the share of its host's that was stolen." },
};

struct services {
	pthread_mutex_t lock;
	struct accounts *accounts;
	GPtrArray *events;
	uint64_t short_batches;
};

struct services *services_new(unsigned int places)
{
	struct services *s = g_new(struct services, 1);

	*s = (struct services){ .accounts = accounts_new((struct accounts_opts){ places, 0 }),
				g_ptr_array_new_with_free_func(g_free) };
	pthread_mutex_init(&s->lock, NULL);
	return s;
}

void services_free(struct services *s)
{
	accounts_free(s->accounts);
	g_ptr_array_unref(s->events);
	pthread_mutex_destroy(&s->lock);
	g_free(s);
}

static guint amount_of(struct services *s, const char *total)
{
	g_autofree char *name = reading_safe(total);
	guint event;

	for (guint i = 0; i < FIRST_EVENT; i++)
		if (g_strcmp0(times[i].total, total) == 0)
			return i;
	if (!g_ptr_array_find_with_equal_func(s->events, name, g_str_equal, &event)) {
		if (s->events->len == MAX_EVENTS)
			return NO_AMOUNT;
		event = s->events->len;
		g_ptr_array_add(s->events, g_steal_pointer(&name));
	}
	return FIRST_EVENT + 2 * event;
}

static void add_row(struct services *s, const struct reading *r, const struct batch_total *row,
		    guint at, uint64_t cpu_ns, int64_t now_ns)
{
	const struct batch_totals *t = &r->batch->totals;
	g_autofree char *service = reading_safe(r->services->pdata[r->service_of[row->label_set]]);
	double amounts[ACCOUNTS_MAX_AMOUNTS] = { 0 };

	amounts[at] = (double)row->amount / (at < FIRST_EVENT ? 1e9 : 1);
	if (at == CPU && t->wanted_ns)
		amounts[STEAL] = amounts[CPU] * (double)t->steal_ns / (double)t->wanted_ns;
	if (at >= FIRST_EVENT)
		amounts[at + 1] = (double)(cpu_ns - MIN(row->unknown_ns, cpu_ns)) / 1e9;
	accounts_add(
		s->accounts,
		&(struct entry){ service, ACCOUNTS_REST, true, amounts, MAX(at + 2, FIRST_EVENT) },
		now_ns);
}

void services_add(struct services *s, const struct reading *r, int64_t now_ns)
{
	const struct batch_totals *t = &r->batch->totals;
	guint places[BATCH_MAX_TOTAL_NAMES];
	bool is_short = *t->shortfall;

	if (!t->names->len)
		return;

	g_autofree uint64_t *cpu_ns = batch_exact_times(r->batch);
	LOCKED(&s->lock);

	for (guint i = 0; i < t->names->len; i++) {
		places[i] = amount_of(s, t->names->pdata[i]);
		is_short |= places[i] == NO_AMOUNT;
	}
	ARRAY_EACH(const struct batch_total, row, t->rows) {
		if (places[row->name] != NO_AMOUNT)
			add_row(s, r, row, places[row->name], cpu_ns[row->label_set], now_ns);
	}
	s->short_batches += is_short;
}

/* The format wants each series' lines together. */
struct pages {
	const GPtrArray *events;
	GString *of[FIRST_EVENT + 2];
};

static const char *const event_series[] = { "service_events_total",
					    "service_counted_seconds_total" };

static void put_service(void *pages, const struct entry *e, uint64_t used)
{
	struct pages *p = pages;

	for (guint i = 0; used && i < FIRST_EVENT; i++)
		prometheus_put(p->of[i], times[i].series, LABELS("service", e->service),
			       i < e->n ? e->amounts[i] : 0);
	for (guint i = FIRST_EVENT; i < FIRST_EVENT + 2 * p->events->len; i++) {
		if (used >> (i | 1) & 1)
			prometheus_put(p->of[FIRST_EVENT + i % 2], event_series[i % 2],
				       LABELS("service", e->service, "event",
					      p->events->pdata[(i - FIRST_EVENT) / 2]),
				       i < e->n ? e->amounts[i] : 0);
	}
}

void services_describe(struct services *s, int64_t now_ns, bool from_zero, GString *out)
{
	_Static_assert(FIRST_EVENT % 2 == 0, "an event's seconds are at an odd place");
	struct pages p = { s->events };
	LOCKED(&s->lock);

	for (size_t i = 0; i < G_N_ELEMENTS(p.of); i++)
		p.of[i] = g_string_new(NULL);
	for (guint i = 0; i < FIRST_EVENT; i++)
		prometheus_declare(p.of[i], times[i].series, times[i].help);
	prometheus_declare(p.of[FIRST_EVENT], event_series[0],
			   "Events, counted at each context switch.");
	prometheus_declare(p.of[FIRST_EVENT + 1], event_series[1],
			   "The CPU time in which their counter ran; divide by this.");
	accounts_list(s->accounts, now_ns, from_zero, put_service, &p);
	for (size_t i = 0; i < G_N_ELEMENTS(p.of); i++) {
		g_string_append(out, p.of[i]->str);
		g_string_free(p.of[i], TRUE);
	}
	prometheus_put_one(out, "service_short_batches_total",
			   "Batches whose totals these series have only in part.",
			   (double)s->short_batches);
}
