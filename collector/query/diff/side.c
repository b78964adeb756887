#include "collector/query/diff/side.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/text.h"

/* No roll-up has the functions of each host, so these bound what is read of the batches. */
#define MOST_HOSTS 32
#define MOST_HOST_SAMPLES 1e6

static double *padded(GArray **parts, guint len)
{
	if (!*parts)
		*parts = g_array_new(FALSE, TRUE, sizeof(double));
	if ((*parts)->len < len)
		g_array_set_size(*parts, len);
	return (double *)(*parts)->data;
}

static void add_parts(GArray **into, const GArray *from)
{
	for (guint i = 0; from && i < from->len; i++)
		padded(into, from->len)[i] += g_array_index(from, double, i);
}

void cost_add(struct cost *into, const struct cost *from)
{
	into->cpu_ns += from->cpu_ns;
	into->samples += from->samples;
	add_parts(&into->by_slice, from->by_slice);
	add_parts(&into->by_host, from->by_host);
}

void cost_clear(struct cost *c)
{
	g_clear_pointer(&c->by_slice, g_array_unref);
	g_clear_pointer(&c->by_host, g_array_unref);
}

static void cost_free(void *cost)
{
	cost_clear(cost);
	g_free(cost);
}

/* NULL for a function whose first batch came after the rows were read. */
static struct cost *cost_of(struct side *s, const struct row *row)
{
	return row ? g_hash_table_lookup(s->costs, row->identity) : &s->whole;
}

static void add_to_slice(void *side, const struct row *row, const struct cell *cell)
{
	struct side *s = side;
	struct cost *c = cost_of(s, row);
	guint number = slices_find(&s->slices, cell->time_ns);

	if (!c)
		return;
	c->cpu_ns += cell->tally.cpu_ns;
	c->samples += (double)cell->tally.samples;
	padded(&c->by_slice, number + 1)[number] += cell->tally.cpu_ns;
}

static void add_build(void *side, const struct row *row, const struct function_name *f, bool named)
{
	struct side *s = side;
	struct cost *c = cost_of(s, row);

	if (!json_object_get(s->builds, f->module))
		json_object_set_new(s->builds, f->module, json_object());
	json_object_set_new(json_object_get(s->builds, f->module), f->module_id, json_true());
	if (row && c)
		c->nameless |= !named;
}

/* The rows again, without counters, for someone who looks on. */
static int look_on(const struct question *q, struct plan plan, struct grouping by,
		   const struct onlooker *onlooker, struct error *err)
{
	g_autoptr(Rows) rows = NULL;

	by.function = plan.grouping.function;
	by.stack = plan.grouping.stack;
	plan.grouping = by;
	plan.onlooker = onlooker;
	return rows_gather(q, &plan, &rows, err);
}

int side_read(struct side *s, const struct plan *plan, struct error *err)
{
	s->costs = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, cost_free);
	s->builds = json_object();
	s->host_weights = ARRAY_OF(double);

	int rc = watch_read(&s->question, &s->watch, err);
	if (rc < 0 || (rc = rows_gather(&s->question, plan, &s->rows, err)) < 0)
		return rc;
	for (guint i = 0; i < s->rows->all->len; i++) {
		const struct row *row = s->rows->all->pdata[i];

		if (row->sums.tally.samples)
			g_hash_table_insert(s->costs, row->identity,
					    g_memdup2(&(struct cost){ row }, sizeof(struct cost)));
	}
	slices_choose(&s->watch, &s->slices);
	return look_on(&s->question, *plan,
		       (struct grouping){ .labels = (const char *[]){ NULL },
					  .step_ns = s->slices.step_ns },
		       &(struct onlooker){ add_to_slice, add_build, s }, err);
}

struct host_reading {
	struct side *side;
	GHashTable *numbers;
};

static void add_to_host(void *reading, const struct row *row, const struct cell *cell)
{
	const struct host_reading *r = reading;
	struct cost *c = cost_of(r->side, row);
	guint number = GPOINTER_TO_UINT(g_hash_table_lookup(
		r->numbers, json_string_value(json_object_get(cell->labels, "host"))));

	if (c)
		padded(&c->by_host, number + 1)[number] += cell->tally.cpu_ns;
}

int side_read_hosts(struct side *s, const struct plan *plan, struct error *err)
{
	guint all;
	g_autofree char **names = (char **)g_hash_table_get_keys_as_array(s->watch.hosts, &all);
	g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GString) hosts = g_string_new("host=~");
	AUTO_SELECTION struct selection few = { 0 };
	AUTO_WATCH struct watch watch = { 0 };
	struct question q = s->question;
	guint count = MIN(all, MOST_HOSTS);

	if (count < 2)
		return 0;
	qsort(names, all, sizeof(*names), text_order);
	for (guint i = 0; i < count; i++) {
		g_autofree char *pattern = g_regex_escape_string(names[i * all / count], -1);

		g_string_append_printf(hosts, "%s%s", i ? "|" : "", pattern);
		g_hash_table_insert(numbers, names[i * all / count], GUINT_TO_POINTER(i));
	}
	selection_copy(q.selection, &few);
	q.selection = &few;

	double share = MOST_HOST_SAMPLES * all / count / (double)s->rows->selected.tally.samples;
	if (share < 1)
		few.since_ns = s->watch.until_ns -
			       (int64_t)(share * (double)(s->watch.until_ns - s->watch.since_ns));

	int rc = selection_add(&few, hosts->str, err);
	if (rc < 0 || (rc = watch_read(&q, &watch, err)) < 0)
		return rc;
	for (guint i = 0; i < count; i++)
		g_array_append_vals(s->host_weights,
				    &(double){ watch_weight(&watch, names[i * all / count]) }, 1);
	return look_on(
		&q, *plan, (struct grouping){ .labels = (const char *[]){ "host", NULL } },
		&(struct onlooker){ add_to_host, NULL, &(struct host_reading){ s, numbers } }, err);
}

void side_clear(struct side *s)
{
	watch_clear(&s->watch);
	slices_clear(&s->slices);
	g_clear_pointer(&s->costs, g_hash_table_unref);
	g_clear_pointer(&s->host_weights, g_array_unref);
	rows_free(s->rows);
	cost_clear(&s->whole);
	json_decref(s->builds);
}

static struct variance vary(struct variance (*how)(const double *, const double *, size_t),
			    const GArray *costs, const GArray *sizes)
{
	g_autoptr(GArray) all = NULL;

	if (!sizes)
		return (struct variance){ 0 };
	add_parts(&all, costs);
	return how(padded(&all, sizes->len), (double *)sizes->data, sizes->len);
}

static struct variance at_least(struct variance v, double chance)
{
	return (struct variance){ fmax(v.value, chance), v.df };
}

static struct variance variance_in_time(const struct side *s, const struct cost *c,
					enum basis basis)
{
	const struct cost *whole = &s->whole;

	if (basis == PER_TIME)
		return at_least(vary(variance_of_parts, c->by_slice, s->slices.sizes),
				1 / c->samples);

	struct variance of_share = at_least(vary(variance_of_parts, c->by_slice, whole->by_slice),
					    1 / c->samples - 1 / (whole->samples + 1));
	if (basis == PER_SHARE)
		return of_share;
	/* A pause in the requests is no variation in what each one costs. */
	return variance_add(of_share,
			    at_least(vary(variance_of_busy_parts, whole->by_slice, s->slices.sizes),
				     1 / whole->samples));
}

struct amount side_amount(const struct side *s, const struct cost *c, const struct terms *t,
			  int which)
{
	/* Two sets of labels seldom have as many hosts. */
	double watched_ns = t->by_labels ? s->watch.host_ns : s->watch.wall_ns;
	double basis = t->basis == PER_TIME    ? watched_ns
		       : t->basis == PER_SHARE ? s->whole.cpu_ns
					       : t->work[which];

	if (basis == 0 || s->whole.samples == 0)
		return (struct amount){ NAN };
	return (struct amount){ c->cpu_ns / basis, c->samples,
				s->whole.cpu_ns / s->whole.samples / basis,
				c->samples ? variance_in_time(s, c, t->basis)
					   : (struct variance){ 0 } };
}

struct variance side_host_variance(const struct side *s, const struct cost *c, enum basis basis)
{
	const GArray *sizes = basis == PER_TIME ? s->host_weights : s->whole.by_host;
	struct variance v = vary(variance_of_parts, c->by_host, sizes);
	double cpu_ns = 0;

	for (guint i = 0; c->by_host && i < c->by_host->len; i++)
		cpu_ns += g_array_index(c->by_host, double, i);
	if (cpu_ns == 0)
		return (struct variance){ 0 };

	double chance = c->cpu_ns / c->samples / cpu_ns;
	return (struct variance){ fmax(0, v.value - chance) * (v.df + 1), v.df };
}
