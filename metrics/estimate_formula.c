/*
 * Any formula's interval. The totals are moved to their 95% limits along each independent source
 * of error in turn, and the formula's answers are added in quadrature. Unlike a gradient, that sees
 * past the corner of a min, a max or an if.
 */
#include <math.h>
#include <string.h>

#include "metrics/estimate.h"

#define N MOMENTS_MAX_QUANTITIES
#define SECONDS_PER_NS 1e-9
/* A count's upper limit is about this many events above what its variance gives. */
#define SKEW_EVENTS 1.7

struct trial {
	const struct formula *formula;
	size_t n;
	double totals[N];
	double to_row; /* from the windows' totals to the row's */
	double value;
	enum fault fault; /* at any point that was tried */
};

struct reach {
	double below, above;
};

static size_t quantity_of(const struct formula *f, size_t name)
{
	return strcmp(f->names->pdata[name], FORMULA_DURATION) == 0 ? MOMENTS_TIME : name + 1;
}

static double value_at(struct trial *t, const double *direction, double distance)
{
	double values[N];

	for (size_t i = 0; i < t->formula->names->len; i++) {
		size_t q = quantity_of(t->formula, i);

		values[i] = fmax(0, t->totals[q] + distance * direction[q]) * t->to_row *
			    (q == MOMENTS_TIME ? SECONDS_PER_NS : 1);
	}

	struct outcome o = formula_evaluate(t->formula, values);
	t->fault = t->fault ? t->fault : o.fault;
	return o.value;
}

static void try_both_ways(struct trial *t, const double *direction, double distance,
			  struct reach *r)
{
	double a = value_at(t, direction, distance) - t->value;
	double b = value_at(t, direction, -distance) - t->value;

	r->below = hypot(r->below, fmin(0, fmin(a, b)));
	r->above = hypot(r->above, fmax(0, fmax(a, b)));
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
static void try_chance(struct trial *t, const struct moments *m, struct reach *r)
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
		try_both_ways(t, columns[j], estimate_t(m), r);
	}
	for (size_t q = 1; q < t->n; q++) {
		double one[N] = { 0 };

		one[q] = m->max_weight;

		double change = value_at(t, one, SKEW_EVENTS) - t->value;
		*(change > 0 ? &r->above : &r->below) += fabs(change);
	}
}

static void try_probe_effects(struct trial *t, const struct moments *m, struct reach *r)
{
	double of_time[N] = { 0 };

	for (size_t q = 1; q < t->n; q++) {
		double own[N] = { 0 };

		of_time[q] = moments_time_shift(m, q);
		own[q] = moments_count_shift(m, q);
		try_both_ways(t, own, ESTIMATE_Z, r);
	}
	try_both_ways(t, of_time, ESTIMATE_Z, r);
}

static struct estimate estimate_any(const struct moments *m, const struct formula *f,
				    struct population of)
{
	struct trial t = { f, m->quantities, .to_row = of.cpu_ns / moments_sum(m, MOMENTS_TIME) };
	struct reach r = { 0 };

	for (size_t q = 0; q < t.n; q++)
		t.totals[q] = fmax(0, moments_sum(m, q));
	t.value = value_at(&t, t.totals, 0);
	try_chance(&t, m, &r);
	try_probe_effects(&t, m, &r);
	/* The row's own time is an estimate too. That cancels out of a rate, but not of a total. */
	try_both_ways(&t, t.totals, ESTIMATE_Z / sqrt(fmax(of.samples, ESTIMATE_MIN_WINDOWS)), &r);
	if (t.fault)
		return (struct estimate){ t.fault == FAULT_DIVISION ? ESTIMATE_NO_DENOMINATOR
								    : ESTIMATE_NOT_A_NUMBER };
	return (struct estimate){ ESTIMATE_OK, t.value, t.value - r.below, t.value + r.above };
}

static struct estimate estimate_scaled(const struct moments *m, const struct formula *f,
				       struct ratio r)
{
	size_t a = quantity_of(f, (size_t)r.numerator), b = quantity_of(f, (size_t)r.denominator);
	double scale = r.scale * pow(SECONDS_PER_NS, (a == MOMENTS_TIME) - (b == MOMENTS_TIME));
	struct estimate e = estimate_ratio(m, a, b);

	return (struct estimate){ e.status, scale * e.value, scale * e.low, scale * e.high };
}

struct estimate estimate_formula(const struct moments *m, const struct formula *f,
				 struct population of)
{
	struct ratio ratio;

	if (m->windows < ESTIMATE_MIN_WINDOWS)
		return (struct estimate){ .status = ESTIMATE_TOO_FEW_WINDOWS };

	/* A plain ratio has a better interval where its events are rare or come in bursts. */
	struct estimate e =
		formula_as_ratio(f, &ratio) ? estimate_scaled(m, f, ratio) : estimate_any(m, f, of);
	if (e.status == ESTIMATE_OK && !isfinite(e.high - e.low))
		e.status = ESTIMATE_NOT_A_NUMBER;
	return e;
}
