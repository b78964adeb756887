/*
 * Events are counted from event samples. Their weights add up without bias at any length of call,
 * and never below zero; windows do neither. Each event has its own seconds beside it, since not all
 * of a function's time was watched for it.
 */
#include "collector/export/functions.h"

#include <string.h>

#include "base/intern.h"
#include "base/lock.h"
#include "base/prometheus.h"
#include "collector/ingest/ingest.h"

/* The amounts are CPU seconds, and then these two for each event. */
#define COUNT(event) (1 + 2 * (size_t)(event))
#define WATCHED(event) (2 + 2 * (size_t)(event))
#define MAX_EVENTS ((ACCOUNTS_MAX_AMOUNTS - 1) / 2)
/* Bounds the memory for a batch's sums, and how long it holds the lock at a time. */
#define MAX_SUMS 4096
/* Of its service's time in a batch. Most functions have less, and would only churn the accounts. */
#define SLIGHT_SHARE 0.01

struct functions {
	GHashTable *pins;
	pthread_mutex_t lock; /* for what follows */
	struct accounts *accounts;
	GPtrArray *events;
	uint64_t crowded; /* batches with an event beyond MAX_EVENTS */
};

struct sum {
	uint32_t service, function;
};

/* One batch, summed outside the lock. */
struct sums {
	struct functions *to;
	struct reading *reading;
	int64_t now_ns;
	const uint32_t *charged; /* by stack */
	guint *events;           /* ours for each of the reading's, or MAX_EVENTS */
	size_t n;                /* amounts in each */
	struct intern *numbers;
	GArray *keys, *amounts; /* struct sum, and double */
	double *seconds;        /* by service */
};

struct functions *functions_new(struct accounts_opts places, const char *const *pins)
{
	struct functions *f = g_new(struct functions, 1);

	*f = (struct functions){ g_hash_table_new(g_str_hash, g_str_equal),
				 .accounts = accounts_new(places),
				 .events = g_ptr_array_new_with_free_func(g_free) };
	pthread_mutex_init(&f->lock, NULL);
	for (; *pins; pins++)
		g_hash_table_add(f->pins, (void *)*pins);
	return f;
}

void functions_free(struct functions *f)
{
	g_hash_table_unref(f->pins);
	accounts_free(f->accounts);
	g_ptr_array_unref(f->events);
	pthread_mutex_destroy(&f->lock);
	g_free(f);
}

/* The pin that a name answers to, as to --function; or NULL. Overloads thus share one series. */
static const char *find_pin(const struct functions *f, const char *name)
{
	if (g_hash_table_size(f->pins) == 0)
		return NULL;

	const char *pin = g_hash_table_lookup(f->pins, name);

	for (const char *end = name; !pin && (end = strchr(end, '(')); end++) {
		g_autofree char *bare = g_strndup(name, (size_t)(end - name));

		pin = g_hash_table_lookup(f->pins, bare);
	}
	return pin;
}

static void number_events(struct sums *s)
{
	GPtrArray *known = s->to->events;
	bool crowded = false;
	LOCKED(&s->to->lock);

	for (guint i = 0; i < s->reading->events->len; i++) {
		g_autofree char *name = reading_safe(s->reading->events->pdata[i]);

		if (!g_ptr_array_find_with_equal_func(known, name, g_str_equal, &s->events[i])) {
			s->events[i] = known->len;
			if (known->len < MAX_EVENTS)
				g_ptr_array_add(known, g_steal_pointer(&name));
		}
		if (s->events[i] < MAX_EVENTS)
			s->n = MAX(s->n, WATCHED(s->events[i]) + 1);
		else
			crowded = true;
	}
	s->to->crowded += crowded;
}

static const char *safe_form(const char *text, GPtrArray *made)
{
	if (reading_is_plain(text))
		return text;
	g_ptr_array_add(made, reading_safe(text));
	return made->pdata[made->len - 1];
}

static void post(struct sums *s)
{
	g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GArray) entries =
		g_array_sized_new(FALSE, FALSE, sizeof(struct entry), s->keys->len);

	ARRAY_EACH(const struct sum, key, s->keys) {
		const char *name = reading_name(s->reading, key->function);
		const char *pin = find_pin(s->to, name);
		struct entry e = { safe_form(s->reading->services->pdata[key->service], texts),
				   safe_form(pin ? pin : name, texts), pin != NULL,
				   ARRAY_AT(s->amounts, double, entries->len * s->n), s->n };

		e.is_slight = *e.amounts < SLIGHT_SHARE * s->seconds[key->service];
		g_array_append_val(entries, e);
	}

	LOCKED(&s->to->lock);
	ARRAY_EACH(const struct entry, e, entries)
		accounts_add(s->to->accounts, e, s->now_ns);
}

static double *amounts_of(struct sums *s, uint32_t label_set, uint32_t stack)
{
	struct sum key = { s->reading->service_of[label_set], s->charged[stack] };
	bool added;

	if (s->keys->len == MAX_SUMS) {
		post(s);
		intern_free(s->numbers);
		s->numbers = intern_new();
		g_array_set_size(s->keys, 0);
		g_array_set_size(s->amounts, 0);
	}

	uint32_t number = intern_add(s->numbers, &key, sizeof(key), &added);

	if (added) {
		g_array_append_val(s->keys, key);
		g_array_set_size(s->amounts, s->amounts->len + (guint)s->n);
	}
	return ARRAY_AT(s->amounts, double, number * s->n);
}

static guint event_of(const struct sums *s, const struct reading_counter *c)
{
	return c->event == READING_UNSAMPLED ? MAX_EVENTS : s->events[c->event];
}

static void add_sample(struct sums *s, const struct batch_sample *sample)
{
	double *amounts = amounts_of(s, sample->label_set, sample->stack);
	double seconds = sample->period_us / 1e6;

	amounts[0] += seconds;
	s->seconds[s->reading->service_of[sample->label_set]] += seconds;
	for (int i = 0; !sample->unwatched && i < BATCH_MAX_COUNTERS; i++) {
		const struct reading_counter *c = &s->reading->counters[sample->group][i];

		if (event_of(s, c) < MAX_EVENTS)
			amounts[WATCHED(event_of(s, c))] += seconds * c->scale;
	}
}

void functions_add(struct functions *f, struct reading *r, int64_t now_ns)
{
	g_autofree uint32_t *charged = ingest_functions(r->batch);
	g_autofree guint *events = g_new(guint, r->events->len + 1);
	guint likely = MIN(r->batch->samples->len, MAX_SUMS);
	g_autoptr(GArray) keys = g_array_sized_new(FALSE, FALSE, sizeof(struct sum), likely);
	g_autoptr(GArray) amounts = g_array_sized_new(FALSE, TRUE, sizeof(double), likely);
	g_autofree double *seconds = g_new0(double, r->services->len + 1);
	struct sums s = { f, r, now_ns, charged, events, 1, intern_new(), keys, amounts, seconds };

	number_events(&s);
	ARRAY_EACH(const struct batch_sample, sample, r->batch->samples)
		add_sample(&s, sample);
	ARRAY_EACH(const struct batch_event, e, r->batch->events) {
		const struct reading_counter *c = &r->counters[e->group][e->counter];

		if (event_of(&s, c) < MAX_EVENTS)
			amounts_of(&s, e->label_set, e->stack)[COUNT(event_of(&s, c))] +=
				e->weight * c->scale;
	}
	post(&s);
	intern_free(s.numbers);
}

/* A copy, so that batches need not wait while it is written out. */
struct series {
	const char *service, *function;
	uint64_t used;
	size_t first, n; /* in the amounts */
};

struct listing {
	GStringChunk *texts;
	GArray *series, *amounts;
	const char *events[MAX_EVENTS];
	uint64_t crowded;
};

static void copy_series(void *listing, const struct entry *e, uint64_t used)
{
	struct listing *l = listing;
	struct series s = { g_string_chunk_insert_const(l->texts, e->service),
			    g_string_chunk_insert(l->texts, e->function), used, l->amounts->len,
			    e->n };

	g_array_append_val(l->series, s);
	g_array_append_vals(l->amounts, e->amounts, (guint)e->n);
}

static void take_listing(struct functions *f, int64_t now_ns, bool from_zero, struct listing *l)
{
	LOCKED(&f->lock);

	accounts_list(f->accounts, now_ns, from_zero, copy_series, l);
	for (guint i = 0; i < f->events->len; i++)
		l->events[i] = f->events->pdata[i];
	l->crowded = f->crowded;
}

static double amount(const struct listing *l, const struct series *s, size_t i)
{
	return i < s->n ? g_array_index(l->amounts, double, s->first + i) : 0;
}

static void put_events(const struct listing *l, const char *name, bool watched, GString *out)
{
	ARRAY_EACH(const struct series, s, l->series) {
		for (guint e = 0; e < MAX_EVENTS; e++)
			if (s->used >> COUNT(e) & 1 || s->used >> WATCHED(e) & 1)
				prometheus_put(out, name,
					       LABELS("service", s->service, "function",
						      s->function, "event", l->events[e]),
					       amount(l, s, watched ? WATCHED(e) : COUNT(e)));
	}
}

void functions_describe(struct functions *f, int64_t now_ns, bool from_zero, GString *out)
{
	g_autoptr(GStringChunk) texts = g_string_chunk_new(1 << 16);
	g_autoptr(GArray) series = ARRAY_OF(struct series);
	g_autoptr(GArray) amounts = ARRAY_OF(double);
	struct listing l = { texts, series, amounts };

	take_listing(f, now_ns, from_zero, &l);
	prometheus_declare(out, "function_cpu_seconds_total",
			   "CPU time, with the kernel's work for the function.");
	ARRAY_EACH(const struct series, s, series)
		prometheus_put(out, "function_cpu_seconds_total",
			       LABELS("service", s->service, "function", s->function),
			       amount(&l, s, 0));
	prometheus_declare(out, "function_events_total", "Events, estimated from event samples.");
	put_events(&l, "function_events_total", false, out);
	prometheus_declare(out, "function_watched_seconds_total",
			   "The CPU time in which those were counted; divide by this.");
	put_events(&l, "function_watched_seconds_total", true, out);
	prometheus_put_one(out, "function_crowded_batches_total",
			   "Batches with a kind of event for which no series was left.",
			   (double)l.crowded);
}
