#include "metrics/moments.h"

#include <glib.h>
#include <math.h>

/* data has one value per quantity in each of these rows, then a row of products per quantity. */
enum row {
	SUM,
	TIME_SHIFT,
	COUNT_SHIFT,
	PRODUCTS,
};

static size_t at(const struct moments *m, size_t row, size_t q)
{
	return row * m->quantities + q;
}

struct moments *moments_new(size_t quantities)
{
	struct moments *m =
		g_malloc0(sizeof(*m) + (PRODUCTS + quantities) * quantities * sizeof(double));

	m->quantities = quantities;
	return m;
}

void moments_add(struct moments *m, const struct window_context *context, double period_ns,
		 const double *raw)
{
	double net_ns = raw[MOMENTS_TIME] - context->probe[MOMENTS_TIME];
	double weight = period_ns / net_ns / context->turn_share;
	double y[MOMENTS_MAX_QUANTITIES];

	for (size_t q = 0; q < m->quantities; q++)
		y[q] = weight * (raw[q] - context->probe[q]);
	for (size_t a = 0; a < m->quantities; a++) {
		m->data[at(m, SUM, a)] += y[a];
		for (size_t b = 0; b < m->quantities; b++)
			m->data[at(m, PRODUCTS + a, b)] += y[a] * y[b];
		/* Weighted time is the period, whatever the probe effect is. */
		if (a == MOMENTS_TIME)
			continue;
		m->data[at(m, TIME_SHIFT, a)] += y[a] * context->probe_error[MOMENTS_TIME] / net_ns;
		m->data[at(m, COUNT_SHIFT, a)] += weight * context->probe_error[a];
	}
	m->windows++;
	m->max_weight = MAX(m->max_weight, weight);
	double square = weight * net_ns * weight * net_ns;
	m->time_pow4 += square * square;
}

void moments_merge(struct moments *into, const struct moments *from, const size_t *pick,
		   double scale)
{
	for (size_t a = 0; a < into->quantities; a++) {
		for (size_t row = 0; row < PRODUCTS; row++)
			into->data[at(into, row, a)] += scale * from->data[at(from, row, pick[a])];
		for (size_t b = 0; b < into->quantities; b++)
			into->data[at(into, PRODUCTS + a, b)] +=
				scale * scale * moments_product(from, pick[a], pick[b]);
	}
	into->windows += from->windows;
	into->max_weight = MAX(into->max_weight, scale * from->max_weight);
	into->time_pow4 += pow(scale, 4) * from->time_pow4;
}

size_t moments_flatten(const struct moments *m, double *flat)
{
	*flat++ = m->max_weight;
	*flat++ = m->time_pow4;
	for (size_t i = 0; i < at(m, PRODUCTS, 0); i++)
		*flat++ = m->data[i];
	for (size_t a = 0; a < m->quantities; a++)
		for (size_t b = a; b < m->quantities; b++)
			*flat++ = moments_product(m, a, b);
	return MOMENTS_FLAT(m->quantities);
}

void moments_add_flat(struct moments *m, uint64_t windows, const double *flat)
{
	m->windows += windows;
	m->max_weight = MAX(m->max_weight, flat[0]);
	m->time_pow4 += flat[1];
	flat += 2;
	for (size_t i = 0; i < at(m, PRODUCTS, 0); i++)
		m->data[i] += *flat++;
	for (size_t a = 0; a < m->quantities; a++)
		for (size_t b = a; b < m->quantities; b++)
			m->data[at(m, PRODUCTS + b, a)] = m->data[at(m, PRODUCTS + a, b)] +=
				*flat++;
}

double moments_sum(const struct moments *m, size_t q)
{
	return m->data[at(m, SUM, q)];
}

double moments_product(const struct moments *m, size_t a, size_t b)
{
	return m->data[at(m, PRODUCTS + a, b)];
}

double moments_time_shift(const struct moments *m, size_t q)
{
	return m->data[at(m, TIME_SHIFT, q)];
}

double moments_count_shift(const struct moments *m, size_t q)
{
	return m->data[at(m, COUNT_SHIFT, q)];
}
