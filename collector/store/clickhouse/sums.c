#include "collector/store/clickhouse/sums.h"

#include <inttypes.h>

#include "collector/store/clickhouse/slices.h"

/* These places are part of the store's format. */
enum total_place {
	VERDICTS,
	CUT_STACKS = VERDICTS + 10,
	THREAD_SHARES,
	CPU_NS,
	KERNEL_NS,
	THREAD_SHARE,
	WINDOWS,
	TIME_POW4,
	FIRST_QUANTITY,
};
_Static_assert(VERDICTS + VERDICT_COUNT == CUT_STACKS, "each verdict has a place");

/* Then each quantity has these, and its products with itself and with those before it. */
enum quantity_place {
	EVENTS,
	EVENT_SUM,
	EVENT_SQUARES,
	WINDOW_SUM,
	TIME_SHIFT,
	COUNT_SHIFT,
	PRODUCTS,
};

enum peak_place {
	HIGHEST_RATE,
	MINUS_LOWEST_RATE,
	MAX_WEIGHT,
	HEAVIEST, /* for each quantity */
};

#define START_OF(q) (FIRST_QUANTITY + PRODUCTS * (q) + (q) * ((q) + 1) / 2)
/* Stands in for the lowest rate of no samples. */
#define NO_RATE 1e30
#define IS_SAMPLE "quantity = " G_STRINGIFY(QUANTITY_OF_SAMPLE)

static void put_keys(GString *sql, const struct summing *s)
{
	g_string_append(sql, "step, ");
	for (size_t i = 0; s->labels[i]; i++)
		g_string_append_printf(sql, "label%zu, ", i);
	g_string_append(sql, "charged, leaf, frames, counter_set, quantities, exact");
}

/* Grouping by a constant costs nothing, but older releases refuse it. */
static void put_key_values(GString *sql, const struct grouping *by, const char *time)
{
	if (by->step_ns)
		g_string_append_printf(sql, "intDiv(%s, %" PRId64 ") * toInt64(%" PRId64 ")", time,
				       by->step_ns, by->step_ns);
	else
		g_string_append(sql, "materialize(toInt64(0))");
	g_string_append_printf(sql,
			       " AS step, %s AS charged, %s AS leaf, %s AS frames,"
			       " counter_set, quantities, exact",
			       by->function ? "function" : "materialize(toUInt64(0))",
			       by->leaf ? "reinterpretAsUInt64(stack)" : "materialize(toUInt64(0))",
			       by->stack ? "stack" : "materialize('')");
}

static void put_labels(GString *sql, const struct summing *s)
{
	for (size_t i = 0; s->labels[i]; i++)
		g_string_append_printf(sql, "%s AS label%zu, ", s->labels[i], i);
}

/* The arrays of sightings that the grouping needs, NULL-terminated. */
static void list_arrays(const struct grouping *by, const char **out)
{
	static const char *const always[] = { "time_us", "quantity", "flags", "thread_share",
					      "period_us" };

	memcpy(out, always, sizeof(always));
	out += G_N_ELEMENTS(always);
	if (by->function)
		*out++ = "function";
	if (by->leaf || by->stack)
		*out++ = "stack";
	if (by->events)
		*out++ = "weight";
	if (by->windows != WINDOWS_NONE) {
		*out++ = by->windows == WINDOWS_KEPT ? "kept_us" : "valid_us";
		*out++ = "raw";
	}
	*out = NULL;
}

/*
 * One row for each sighting. What is of the whole slice is worked out before it is repeated.
 * ignore() keeps older releases from dropping a column that FINAL needs.
 */
static void put_sightings(GString *sql, const struct summing *s)
{
	const char *arrays[16];

	list_arrays(s->by, arrays);
	g_string_append(sql, "(SELECT ");
	put_labels(sql, s);
	for (size_t q = 0; q < s->quantities; q++)
		g_string_append_printf(sql,
				       "probes[%2$zu] AS probe%1$zu, errors[%2$zu] AS error%1$zu,"
				       " weights[%2$zu] AS usual%1$zu, ",
				       q, q + 1);
	for (const char **a = arrays; *a; a++)
		g_string_append_printf(sql, "`s.%s` AS each_%s, ", *a, *a);
	g_string_append_printf(sql,
			       "counter_set, quantities, exact, origin_ns, rate, share"
			       " FROM slices FINAL PREWHERE %s"
			       " WHERE ignore(kept_ns, hour, service, minute, batch, slice) = 0"
			       " AND quantities <= %zu%s) ARRAY JOIN ",
			       s->condition, s->quantities, s->by->exact ? "" : " AND exact = 0");
	for (const char **a = arrays; *a; a++)
		g_string_append_printf(sql, "%seach_%s AS %s", a == arrays ? "" : ", ", *a, *a);
	g_string_append_printf(sql, " WHERE time_ns >= %" PRId64 " AND time_ns < %" PRId64 "%s",
			       s->since_ns, s->until_ns, s->by->events ? "" : " AND " IS_SAMPLE);
}

/* As moments_add() has them. */
static void put_window_terms(GString *sql, const struct summing *s)
{
	const char *claim = s->by->windows == WINDOWS_KEPT ? "kept_us" : "valid_us";

	g_string_append_printf(sql,
			       ", %s > 0 AND notEmpty(raw) AS is_window,"
			       " if(is_window, 1 / (raw[1] - probe0), 0) AS per_ns,"
			       " if(is_window, %s * 1e3 * per_ns / share, 0) AS scale",
			       claim, claim);
	for (size_t q = 0; q < s->quantities; q++)
		g_string_append_printf(
			sql, ", scale * (raw[%2$zu] - probe%1$zu) AS y%1$zu, error%1$zu", q, q + 1);
}

/* As cells_add_sample() and cells_add_event() have them. */
static void put_terms(GString *sql, const struct summing *s)
{
	g_string_append(sql, "(SELECT origin_ns + toInt64(time_us) * 1000 AS time_ns, ");
	for (size_t i = 0; s->labels[i]; i++)
		g_string_append_printf(sql, "label%zu, ", i);
	put_key_values(sql, s->by, "time_ns");
	g_string_append_printf(sql,
			       ", " IS_SAMPLE " AS is_sample, rate, flags, thread_share,"
			       " if(is_sample, intDiv(flags, %d), 255) AS verdict,"
			       " period_us * 1e3 AS period_ns",
			       SLICE_VERDICT);
	if (s->by->events)
		g_string_append_printf(sql,
				       ", is_sample AND bitAnd(flags, %d) = 0 AS is_watched,"
				       " if(is_watched, 0, quantity) AS counted,"
				       " if(is_sample, period_ns, weight) AS amount",
				       SLICE_UNWATCHED);
	for (size_t q = 1; s->by->events && q < s->quantities; q++)
		g_string_append_printf(sql, ", usual%zu", q);
	if (s->by->windows != WINDOWS_NONE)
		put_window_terms(sql, s);
	g_string_append(sql, " FROM ");
	put_sightings(sql, s);
	g_string_append_c(sql, ')');
}

static void G_GNUC_PRINTF(3, 4) put_item(GString *sql, bool is_wanted, const char *fmt, ...)
{
	va_list values;

	g_string_append(sql, sql->str[sql->len - 1] == '[' ? "toFloat64(" : ", toFloat64(");
	va_start(values, fmt);
	if (is_wanted)
		g_string_append_vprintf(sql, fmt, values);
	va_end(values);
	g_string_append(sql, is_wanted ? ")" : "0)");
}

static void put_totals(GString *sql, const struct summing *s)
{
	bool events = s->by->events, windows = s->by->windows != WINDOWS_NONE;

	for (int v = 0; v < VERDICT_COUNT; v++)
		put_item(sql, true, "sum(verdict = %d)", v);
	put_item(sql, true, "sum(bitAnd(flags, %d) > 0)", SLICE_CUT);
	put_item(sql, true, "sum(is_sample AND isFinite(thread_share))");
	put_item(sql, true, "sum(period_ns)");
	put_item(sql, true, "sum(period_ns * bitAnd(flags, %d))", SLICE_IN_KERNEL);
	put_item(sql, true, "sum(if(isFinite(thread_share), toFloat64(thread_share), 0))");
	put_item(sql, windows, "sum(is_window)");
	put_item(sql, windows, "sum((y0 * y0) * (y0 * y0))");
	for (size_t a = 0; a < s->quantities; a++) {
		put_item(sql, events, "sum(counted = %zu)", a);
		put_item(sql, events, "sum(amount * (counted = %zu))", a);
		put_item(sql, events, "sum(amount * amount * (counted = %zu))", a);
		put_item(sql, windows, "sum(y%zu)", a);
		put_item(sql, windows && a != MOMENTS_TIME, "sum(y%zu * error0 * per_ns)", a);
		put_item(sql, windows && a != MOMENTS_TIME, "sum(scale * error%zu)", a);
		for (size_t b = 0; b <= a; b++)
			put_item(sql, windows, "sum(y%zu * y%zu)", a, b);
	}
}

static void put_peaks(GString *sql, const struct summing *s)
{
	put_item(sql, true, "max(rate * is_sample)");
	put_item(sql, true, "max(if(is_sample, -rate, -" G_STRINGIFY(NO_RATE) "))");
	put_item(sql, s->by->windows != WINDOWS_NONE, "max(scale)");
	put_item(sql, s->by->events, "max(amount * (counted = 0))");
	for (size_t q = 1; q < s->quantities; q++)
		put_item(sql, s->by->events,
			 "max(if(is_watched, usual%zu, amount * (counted = %zu)))", q, q);
}

char *sums_of_slices(const struct summing *s)
{
	GString *sql = g_string_new("SELECT ");

	put_keys(sql, s);
	g_string_append(sql, ", arraySlice([");
	put_totals(sql, s);
	g_string_append_printf(
		sql,
		"], 1, %d + %d * quantities + intDiv(quantities * (quantities + 1), 2))"
		" AS all_totals, arraySlice([",
		FIRST_QUANTITY, PRODUCTS);
	put_peaks(sql, s);
	g_string_append_printf(sql, "], 1, %d + quantities) AS all_peaks FROM ", HEAVIEST);
	put_terms(sql, s);
	g_string_append(sql, " GROUP BY ");
	put_keys(sql, s);
	return g_string_free(sql, FALSE);
}

char *sums_of_sums(const struct summing *s)
{
	GString *sql = g_string_new("SELECT ");

	put_labels(sql, s);
	put_key_values(sql, s->by, "toInt64(minute) * 60000000000");
	g_string_append_printf(sql,
			       ", sumForEach(totals) AS all_totals, maxForEach(peaks) AS all_peaks"
			       " FROM sums PREWHERE %s GROUP BY ",
			       s->condition);
	put_keys(sql, s);
	return g_string_free(sql, FALSE);
}

static struct tally tally_of(const double *totals, const double *peaks)
{
	struct tally t = {
		.cut_stacks = (uint64_t)totals[CUT_STACKS],
		.cpu_ns = totals[CPU_NS],
		.kernel_ns = totals[KERNEL_NS],
		.thread_share = totals[THREAD_SHARE],
		.thread_shares = (uint64_t)totals[THREAD_SHARES],
		.lowest_rate = -peaks[MINUS_LOWEST_RATE],
		.highest_rate = peaks[HIGHEST_RATE],
	};

	for (int v = 0; v < VERDICT_COUNT; v++)
		t.samples += t.verdicts[v] = (uint64_t)totals[VERDICTS + v];
	return t;
}

/* Where moments_flatten() has each of its numbers: in the totals, or at -1 for its maximum. */
static void map_moments(size_t quantities, int *places)
{
	*places++ = -1;
	*places++ = TIME_POW4;
	for (int row = WINDOW_SUM; row < PRODUCTS; row++)
		for (int a = 0; a < (int)quantities; a++)
			*places++ = START_OF(a) + row;
	for (int a = 0; a < (int)quantities; a++)
		for (int b = a; b < (int)quantities; b++)
			*places++ = START_OF(b) + PRODUCTS + a;
}

bool sums_read(struct cells *cells, const struct cell_key *key, const struct field *fields)
{
	size_t quantities = fields[0].u;
	bool exact = fields[1].i;
	const double *totals = fields[2].reals, *peaks = fields[3].reals;
	double flat[MOMENTS_MAX_FLAT];
	int places[MOMENTS_MAX_FLAT] = { 0 };

	if (quantities > MOMENTS_MAX_QUANTITIES || fields[2].len != START_OF(quantities) ||
	    fields[3].len != HEAVIEST + quantities)
		return false;

	struct tally tally = tally_of(totals, peaks);

	/* Roll-ups have event samples and exact totals whether or not they are wanted. */
	if (exact ? !cells->by->exact : !tally.samples && !cells->by->events)
		return true;

	struct cell_sums *sums = cells_find(cells, key, quantities);

	if (sums->quantities != quantities)
		return false;
	sums->exact = exact;
	tally_merge(&sums->tally, &tally);
	for (size_t q = 0; cells->by->events && q < quantities; q++) {
		const double *own = totals + START_OF(q);

		total_merge(&sums->totals[q],
			    &(struct total){ (uint64_t)own[EVENTS], own[EVENT_SUM],
					     own[EVENT_SQUARES], peaks[HEAVIEST + q] },
			    1);
	}
	if (totals[WINDOWS] == 0 || cells->by->windows == WINDOWS_NONE)
		return true;
	map_moments(quantities, places);
	for (size_t i = 0; i < MOMENTS_FLAT(quantities); i++)
		flat[i] = places[i] < 0 ? peaks[MAX_WEIGHT] : totals[places[i]];
	moments_add_flat(cell_moments(sums), (uint64_t)totals[WINDOWS], flat);
	return true;
}

void sums_write(const struct cell_sums *sums, struct vector *to)
{
	const struct tally *t = &sums->tally;
	double totals[START_OF(MOMENTS_MAX_QUANTITIES)] = {
		[CUT_STACKS] = (double)t->cut_stacks,
		[THREAD_SHARES] = (double)t->thread_shares,
		[CPU_NS] = t->cpu_ns,
		[KERNEL_NS] = t->kernel_ns,
		[THREAD_SHARE] = t->thread_share,
		[WINDOWS] = sums->moments ? (double)sums->moments->windows : 0,
	};
	double peaks[HEAVIEST + MOMENTS_MAX_QUANTITIES] = { t->highest_rate,
							    t->samples ? -t->lowest_rate
								       : -NO_RATE };
	double flat[MOMENTS_MAX_FLAT];
	int places[MOMENTS_MAX_FLAT] = { 0 };
	size_t n = sums->moments ? moments_flatten(sums->moments, flat) : 0;

	for (int v = 0; v < VERDICT_COUNT; v++)
		totals[VERDICTS + v] = (double)t->verdicts[v];
	for (size_t q = 0; q < sums->quantities; q++) {
		totals[START_OF(q) + EVENTS] = (double)sums->totals[q].samples;
		totals[START_OF(q) + EVENT_SUM] = sums->totals[q].sum;
		totals[START_OF(q) + EVENT_SQUARES] = sums->totals[q].squares;
		peaks[HEAVIEST + q] = sums->totals[q].heaviest;
	}
	map_moments(sums->quantities, places);
	for (size_t i = 0; i < n; i++)
		*(places[i] < 0 ? &peaks[MAX_WEIGHT] : &totals[places[i]]) = flat[i];
	WIRE(to, uint8_t, (uint8_t)sums->quantities);
	WIRE(to, uint8_t, sums->exact);
	wire_array(to, totals, START_OF(sums->quantities), sizeof(double));
	wire_array(to, peaks, HEAVIEST + sums->quantities, sizeof(double));
}
