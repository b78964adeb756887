#include "agent/sampler/probe.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"

#define MIN_WINDOWS 4
#define MIN_DEFAULT_WINDOW_NS (100 * US)
#define WINDOW_OVER_PROBE 5
/*
 * An interrupt's path differs with the mode that it hits, which moves the probe effect by up to a
 * half. At this share, that moves a figure by under 3%.
 */
#define CYCLES_OVER_PROBE 20
#define CYCLES_STEP 1000
#define MIN_DEFAULT_CYCLES 2000
#define FAITHFUL 0.05
/* The handlers' time in real windows, over that in calibration. */
#define COLDEST 2.0
#define WARMEST 0.75
#define MOST_SPEEDUP 8
/* Calibration runs with warm caches. At low rates, real interrupts take up to half as long again.
 */
#define UNSEEN_ERROR 0.25

/* One value for each usable window of a spin. */
struct series {
	size_t n;
	double values[CALIBRATION_MAX_WINDOWS];
};

struct summary {
	struct series length, inside_ns, pair_ns, net_ns, turns, counts[WINDOW_MAX_COUNTERS];
};

static void push(struct series *s, double value)
{
	s->values[s->n++] = value;
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/* The mean of the middle, since a stolen CPU or a third interrupt makes wild outliers. */
static double typical(struct series *s)
{
	size_t trim = s->n / 4;
	double sum = 0;

	qsort(s->values, s->n, sizeof(double), by_value);
	for (size_t i = trim; i < s->n - trim; i++)
		sum += s->values[i];
	return sum / (double)(s->n - 2 * trim);
}

static const struct gap *gap_at(const struct spin *spin, int64_t time_ns)
{
	for (size_t i = 0; i < spin->n_gaps; i++)
		if (spin->gaps[i].from_ns <= time_ns && time_ns <= spin->gaps[i].to_ns)
			return &spin->gaps[i];
	return NULL;
}

static bool summarise(const struct spin *spin, size_t n_counters, struct summary *s)
{
	for (size_t i = 0; i < spin->n_windows; i++) {
		const struct window *w = &spin->windows[i];
		int64_t closed_ns = (int64_t)w->closed_ns, opened_ns = closed_ns - w->length_ns;
		const struct gap *first = gap_at(spin, opened_ns),
				 *second = gap_at(spin, closed_ns);

		int64_t length = spin->by_cycles ? (int64_t)w->counts[0] : w->length_ns;

		if (w->status != WINDOW_VALID || !first || !second || first == second ||
		    length < spin->asked / 2 || length > spin->asked * 3 / 2)
			continue;

		int64_t net_ns = second->from_ns - first->to_ns;
		push(&s->length, (double)length);
		push(&s->net_ns, (double)net_ns);
		push(&s->turns, (double)(second->turn - first->turn));
		push(&s->inside_ns, (double)(w->length_ns - net_ns));
		push(&s->pair_ns, (double)(second->to_ns - first->from_ns - net_ns));
		for (size_t c = 0; c < n_counters; c++)
			push(&s->counts[c], (double)w->counts[c]);
	}
	return s->net_ns.n >= MIN_WINDOWS;
}

bool probe_measure(const struct spin *shorter, const struct spin *longer, size_t n_counters,
		   struct probe *out)
{
	struct summary a = { 0 }, b = { 0 };

	if (!summarise(shorter, n_counters, &a) || !summarise(longer, n_counters, &b))
		return false;

	double net_a = typical(&a.net_ns), net_b = typical(&b.net_ns);
	if (net_b < 1.5 * net_a)
		return false;
	*out = (struct probe){
		.time_ns = (typical(&a.inside_ns) + typical(&b.inside_ns)) / 2,
		.pair_ns = (typical(&a.pair_ns) + typical(&b.pair_ns)) / 2,
	};
	/*
	 * The spin counts at a steady rate, so what is left at no work is the interrupts'. Work is
	 * turns of the loop, which unlike time do not change with the CPU's clock.
	 */
	for (size_t c = 0; c < n_counters; c++) {
		bool is_clock = longer->clocks >> c & 1;
		double work_a = is_clock ? net_a : typical(&a.turns);
		double work_b = is_clock ? net_b : typical(&b.turns);
		double count_a = typical(&a.counts[c]), count_b = typical(&b.counts[c]);

		if (work_b < 1.25 * work_a + 1)
			return false;
		/* Noise can make it negative, and only the average may be cut off at zero. */
		out->counts[c] = count_a - work_a * (count_b - count_a) / (work_b - work_a);
	}
	/* From the longer spin alone: a slope between the two would magnify their noise. */
	out->ns_per_unit = longer->by_cycles ? net_b / (typical(&b.length) - out->counts[0]) : 1;
	return out->ns_per_unit > 0 && isfinite(out->ns_per_unit);
}

bool probe_keeps_length(const struct spin *spin)
{
	struct series lengths = { 0 };

	for (size_t i = 0; i < spin->n_windows; i++)
		if (spin->windows[i].status == WINDOW_VALID)
			push(&lengths, (double)spin->windows[i].counts[0]);
	return lengths.n >= MIN_WINDOWS &&
	       fabs(typical(&lengths) / (double)spin->asked - 1) <= FAITHFUL;
}

bool probe_is_faithful(const struct spin *spin, const struct spin *longer, double probe_cycles)
{
	struct summary a = { 0 }, b = { 0 };

	if (!summarise(spin, 0, &a) || !summarise(longer, 0, &b))
		return false;

	double speed = (typical(&a.length) - probe_cycles) / typical(&a.net_ns);
	double true_speed = (typical(&b.length) - probe_cycles) / typical(&b.net_ns);

	return probe_keeps_length(spin) && fabs(speed / true_speed - 1) <= FAITHFUL;
}

void probe_remember(struct probe_history *h, const struct probe *measured)
{
	h->recent[h->total++ % PROBE_HISTORY] = *measured;
}

static void estimate_field(const struct probe_history *h, size_t offset, struct probe *mean,
			   struct probe *error)
{
	size_t n = MIN(h->total, PROBE_HISTORY);
	struct series s = { 0 };
	double sum = 0, squares = 0;

	for (size_t i = 0; i < n; i++) {
		double value = G_STRUCT_MEMBER(double, &h->recent[i], offset);

		push(&s, value);
		sum += value;
		squares += value * value;
	}

	double centre = fmax(0, typical(&s));
	double drift = sqrt(fmax(0, squares - sum * sum / (double)n) / (double)MAX(n - 1, 1));

	G_STRUCT_MEMBER(double, mean, offset) = centre;
	G_STRUCT_MEMBER(double, error, offset) = hypot(drift, UNSEEN_ERROR * centre);
}

void probe_estimate(const struct probe_history *h, struct probe *mean, struct probe *error)
{
	/* A probe is all doubles. */
	for (size_t offset = 0; offset < sizeof(struct probe); offset += sizeof(double))
		estimate_field(h, offset, mean, error);
}

double probe_speed(const struct probe *probe, const struct cpu_speed *recent, double period)
{
	double n = (double)recent->windows,
	       cycles = (double)recent->window_cycles - n * probe->counts[0];

	if ((double)recent->steady_cycles > period / 4)
		return (double)recent->steady_ns / (double)recent->steady_cycles;
	if (n < MIN_WINDOWS || cycles <= 0)
		return probe->ns_per_unit;

	/* Windows only bound it, since their time includes handlers that are as slow as they are
	 * cold. */
	double least = ((double)recent->window_ns - n * COLDEST * probe->time_ns) / cycles;
	double most = ((double)recent->window_ns - n * WARMEST * probe->time_ns) / cycles;

	return CLAMP(probe->ns_per_unit, least, fmax(most, probe->ns_per_unit / MOST_SPEEDUP));
}

double probe_interrupts_ns(const struct probe *probe, const struct cpu_usage *before,
			   const struct cpu_usage *now)
{
	double pairs = (double)(now->closes - before->closes) +
		       (double)(now->interrupts - before->interrupts) / 2;

	return pairs * probe->pair_ns;
}

double probe_length(const struct probe *p, bool by_cycles)
{
	return by_cycles ? p->counts[0] : p->time_ns;
}

int64_t probe_default_window(double probe, bool by_cycles)
{
	int64_t step = by_cycles ? CYCLES_STEP : 10 * US;
	double least = (by_cycles ? CYCLES_OVER_PROBE : WINDOW_OVER_PROBE) * probe;

	return MAX(by_cycles ? MIN_DEFAULT_CYCLES : MIN_DEFAULT_WINDOW_NS,
		   (int64_t)ceil(least / (double)step) * step);
}

int64_t window_min_length(int64_t window, double probe)
{
	/* A window's weight is one over its net length, which must therefore stay well above 0. */
	return (int64_t)ceil(probe + fmax((double)window - probe, probe + 2) / 2);
}

int64_t window_max_length(int64_t window, double probe)
{
	return (int64_t)(1.5 * (double)window + probe);
}
