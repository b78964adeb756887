/*
 * Any formula's interval. The totals are moved to their 95% limits along each independent source
 * of error in turn, and the formula's answers are added in quadrature. At the corner of a min, a
 * max or a comparison, several sources together reach further than each alone, so corners get
 * tries of their own.
 */
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "metrics/estimate.h"

#define N MOMENTS_MAX_QUANTITIES
#define SECONDS_PER_NS 1e-9
/* A count's upper limit is about this many events above what its variance gives. */
#define SKEW_EVENTS 1.7
/* Chance and a probe effect for each counter, the probe's time, and the row's own. */
#define MAX_SOURCES (2 * N)
/* Bounds the work that one formula from a batch can cause. */
#define MAX_COMPARISONS 16

struct trial {
	const struct formula *formula;
	size_t n;
	double totals[N];
	double to_row; /* from the windows' totals to the row's */
	/* How far each source of error moves the totals, at its 95% limit. */
	double sources[MAX_SOURCES][N];
	size_t n_sources;
	/* For each counter, how far one more event moves them; or one more burst, if they come so.
	 */
	double bursts[N][N];
	struct outcome *terms; /* at the point that was last tried */
	struct outcome centre;
	enum fault fault; /* at any point that was tried */
};

struct reach {
	double below, above;
};

static size_t quantity_of(const struct formula *f, size_t name)
{
	return strcmp(f->names->pdata[name], FORMULA_DURATION) == 0 ? MOMENTS_TIME : name + 1;
}

static struct outcome outcome_at(struct trial *t, const double *move, double times)
{
	double values[N];

	for (size_t i = 0; i < t->formula->names->len; i++) {
		size_t q = quantity_of(t->formula, i);

		values[i] = fmax(0, t->totals[q] + times * move[q]) * t->to_row *
			    (q == MOMENTS_TIME ? SECONDS_PER_NS : 1);
	}
	formula_evaluate_terms(t->formula, values, t->terms);
	return t->terms[t->formula->terms->len - 1];
}

static double change_at(struct trial *t, const double *move, double times)
{
	struct outcome o = outcome_at(t, move, times);

	/* A divisor that can have either sign can be zero, and then the interval has no ends. */
	if (!o.fault && o.negative_divisors != t->centre.negative_divisors)
		o.fault = FAULT_DIVISION;
	t->fault = t->fault ? t->fault : o.fault;
	return o.value - t->centre.value;
}

static struct reach reach_along(struct trial *t, const double *move)
{
	double a = change_at(t, move, 1), b = change_at(t, move, -1);

	return (struct reach){ fmax(0, -fmin(a, b)), fmax(0, fmax(a, b)) };
}

static struct reach wider(struct reach a, struct reach b)
{
	return (struct reach){ fmax(a.below, b.below), fmax(a.above, b.above) };
}

static void add_source(struct trial *t, const double *direction, double distance)
{
	for (size_t q = 0; q < t->n; q++)
		t->sources[t->n_sources][q] = distance * direction[q];
	t->n_sources++;
}

/* Of two totals, each around its rate over the windows' time. */
static double covariance(const struct moments *m, size_t a, size_t b)
{
	double time = moments_sum(m, MOMENTS_TIME);
	double rate_a = moments_sum(m, a) / time, rate_b = moments_sum(m, b) / time;
	double squares = moments_product(m, a, b) - rate_a * moments_product(m, MOMENTS_TIME, b) -
			 rate_b * moments_product(m, MOMENTS_TIME, a) +
			 rate_a * rate_b * moments_product(m, MOMENTS_TIME, MOMENTS_TIME);

	return squares / estimate_fit_factor(m) + (a == b ? pow(m->max_weight, 2) : 0);
}

/* Counters rise and fall together. The columns of Cholesky's factor vary independently. */
static void add_chance(struct trial *t, const struct moments *m)
{
	double columns[N][N] = { 0 };

	for (size_t j = 1; j < t->n; j++) {
		for (size_t i = j; i < t->n; i++) {
			double rest = covariance(m, i, j);

			for (size_t k = 1; k < j; k++)
				rest -= columns[k][i] * columns[k][j];
			/* One event's worth is there by construction; rounding must not lose it. */
			columns[j][i] = i == j ? sqrt(fmax(rest, pow(m->max_weight, 2)))
					       : rest / columns[j][j];
		}
		add_source(t, columns[j], estimate_t(m));

		double spread = columns[j][j];
		double burst = fmax(m->max_weight, spread * spread / fmax(t->totals[j], spread));

		for (size_t i = j; i < t->n; i++)
			t->bursts[j][i] = columns[j][i] * burst / spread;
	}
}

static void add_probe_effects(struct trial *t, const struct moments *m)
{
	double of_time[N] = { 0 };

	for (size_t q = 1; q < t->n; q++) {
		double own[N] = { 0 };

		of_time[q] = moments_time_shift(m, q);
		own[q] = moments_count_shift(m, q);
		add_source(t, own, ESTIMATE_Z);
	}
	add_source(t, of_time, ESTIMATE_Z);
}

static struct reach try_each_source(struct trial *t)
{
	struct reach r = { 0 };

	for (size_t s = 0; s < t->n_sources; s++) {
		struct reach one = reach_along(t, t->sources[s]);

		r = (struct reach){ hypot(r.below, one.below), hypot(r.above, one.above) };
	}
	for (size_t q = 1; q < t->n; q++) {
		double change = change_at(t, t->bursts[q], SKEW_EVENTS);

		*(change > 0 ? &r.above : &r.below) += fabs(change);
	}
	return r;
}

/* The mix of the sources that does the most to turn a comparison round. */
static struct reach try_comparison(struct trial *t, const struct term *comparison)
{
	const struct outcome *a = &t->terms[comparison->args[0]],
			     *b = &t->terms[comparison->args[1]];
	double move[N] = { 0 }, length = 0;

	outcome_at(t, move, 0);

	double gap = a->value - b->value;
	for (size_t s = 0; s < t->n_sources; s++) {
		outcome_at(t, t->sources[s], 1);

		double effect = a->value - b->value - gap;
		length = hypot(length, effect);
		for (size_t q = 0; q < t->n; q++)
			move[q] += effect * t->sources[s][q];
	}
	if (!isnormal(length) || length < fabs(gap))
		return (struct reach){ 0 };
	for (size_t q = 0; q < t->n; q++)
		move[q] /= length;
	return reach_along(t, move);
}

/*
 * Where a and b are close, no one source raises min(a, b), since the other holds it down. So each
 * min or max of two figures is also tried as just the one that it chose. A number is a true limit.
 */
static struct reach try_as_chosen(struct trial *t)
{
	struct formula fixed = { g_array_copy(t->formula->terms), t->formula->names };
	g_autoptr(GArray) terms = fixed.terms;
	struct trial copy = *t;
	bool any = false;

	outcome_at(t, t->totals, 0);
	for (guint i = 0; i < terms->len; i++) {
		uint32_t *args = ARRAY_AT(terms, struct term, i)->args;
		enum op op = ARRAY_AT(terms, struct term, i)->op;

		if ((op != OP_MIN && op != OP_MAX) ||
		    ARRAY_AT(terms, struct term, args[0])->op == OP_NUMBER ||
		    ARRAY_AT(terms, struct term, args[1])->op == OP_NUMBER)
			continue;
		args[0] = args[1] = args[t->terms[args[0]].value != t->terms[i].value];
		any = true;
	}
	copy.formula = &fixed;
	return any ? try_each_source(&copy) : (struct reach){ 0 };
}

/* Counts are never negative, and errors added in quadrature do not know that. */
static double least_possible(const struct formula *f)
{
	ARRAY_EACH(const struct term, t, f->terms) {
		if (t->op == OP_SUBTRACT || t->op == OP_NEGATE || t->number < 0)
			return -INFINITY;
	}
	return 0;
}

/* t has its totals and its sources. */
static struct estimate try_all(struct trial *t)
{
	const struct formula *f = t->formula;
	g_autofree struct outcome *terms = g_new0(struct outcome, f->terms->len);
	size_t comparisons = 0;

	t->terms = terms;
	t->centre = outcome_at(t, t->totals, 0);
	t->fault = t->centre.fault;

	struct reach r = wider(try_each_source(t), try_as_chosen(t));
	ARRAY_EACH(const struct term, term, f->terms) {
		if ((term->op == OP_LESS || term->op == OP_GREATER) &&
		    comparisons++ < MAX_COMPARISONS)
			r = wider(r, try_comparison(t, term));
	}
	if (t->fault)
		return (struct estimate){ t->fault == FAULT_DIVISION ? ESTIMATE_NO_DENOMINATOR
								     : ESTIMATE_NOT_A_NUMBER };
	return (struct estimate){ ESTIMATE_OK, t->centre.value,
				  fmax(t->centre.value - r.below, least_possible(f)),
				  t->centre.value + r.above };
}

static struct estimate try_windows(const struct moments *m, const struct formula *f,
				   struct population of)
{
	struct trial t = { f, m->quantities, .to_row = of.cpu_ns / moments_sum(m, MOMENTS_TIME) };

	for (size_t q = 0; q < t.n; q++)
		t.totals[q] = fmax(0, moments_sum(m, q));
	add_chance(&t, m);
	add_probe_effects(&t, m);
	/* The row's own time is an estimate too. That cancels out of a rate, but not of a total. */
	add_source(&t, t.totals, ESTIMATE_Z / sqrt(fmax(of.samples, ESTIMATE_MIN_WINDOWS)));
	return try_all(&t);
}

static struct estimate try_events(const struct total *totals, const struct formula *f,
				  double cpu_ns)
{
	const struct total *time = &totals[MOMENTS_TIME];
	struct trial t = { f, f->names->len + 1, .to_row = cpu_ns / time->sum };

	for (size_t q = 0; q < t.n; q++) {
		double own[N] = { 0 }, next = totals[q].heaviest;

		t.totals[q] = totals[q].sum;
		t.bursts[q][q] = next;
		own[q] = sqrt(totals[q].squares + (q == MOMENTS_TIME ? 0 : next * next));
		add_source(&t, own, ESTIMATE_Z);
	}
	return try_all(&t);
}

static struct estimate checked(struct estimate e)
{
	if (e.status == ESTIMATE_OK && !isfinite(e.high - e.low))
		e.status = ESTIMATE_NOT_A_NUMBER;
	return e;
}

/* A plain ratio has a better interval where its events are rare or come in bursts. */
struct plain_ratio {
	size_t a, b;
	double scale;
};

static bool is_plain(const struct formula *f, struct plain_ratio *out)
{
	struct ratio r;

	if (!formula_as_ratio(f, &r))
		return false;
	out->a = quantity_of(f, (size_t)r.numerator);
	out->b = quantity_of(f, (size_t)r.denominator);
	out->scale =
		r.scale * pow(SECONDS_PER_NS, (out->a == MOMENTS_TIME) - (out->b == MOMENTS_TIME));
	return true;
}

struct estimate estimate_formula(const struct moments *m, const struct formula *f,
				 struct population of)
{
	struct plain_ratio r;

	if (m->windows < ESTIMATE_MIN_WINDOWS)
		return (struct estimate){ .status = ESTIMATE_TOO_FEW };
	return checked(is_plain(f, &r) ? estimate_times(estimate_ratio(m, r.a, r.b), r.scale)
				       : try_windows(m, f, of));
}

struct estimate estimate_from_events(const struct total *totals, const struct formula *f,
				     double cpu_ns)
{
	struct plain_ratio r;

	if (totals[MOMENTS_TIME].samples && is_plain(f, &r))
		return checked(estimate_times(estimate_event_ratio(totals, r.a, r.b), r.scale));
	if (totals[MOMENTS_TIME].samples < ESTIMATE_MIN_SAMPLES)
		return (struct estimate){ .status = ESTIMATE_TOO_FEW };
	return checked(try_events(totals, f, cpu_ns));
}
