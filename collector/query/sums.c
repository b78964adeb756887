#include "collector/query/sums.h"

void row_sums_open(struct row_sums *sums)
{
	if (!sums->parts)
		sums->parts = ARRAY_OF(struct part);
}

static struct part *find_part(struct row_sums *sums, const struct part *like)
{
	row_sums_open(sums);
	ARRAY_EACH(struct part, part, sums->parts) {
		if (part->set == like->set)
			return part;
	}

	struct part part = { like->set, .quantities = like->quantities,
			     .totals = g_new0(struct total, like->quantities) };
	g_array_append_val(sums->parts, part);
	return ARRAY_AT(sums->parts, struct part, sums->parts->len - 1);
}

static void add_part(struct row_sums *sums, const struct part *from)
{
	struct part *part = find_part(sums, from);
	size_t same[MOMENTS_MAX_QUANTITIES];

	for (size_t q = 0; q < part->quantities; q++) {
		same[q] = q;
		total_merge(&part->totals[q], &from->totals[q], 1);
	}
	part->of.cpu_ns += from->of.cpu_ns;
	part->of.samples += from->of.samples;
	if (!from->moments)
		return;
	if (!part->moments)
		part->moments = moments_new(part->quantities);
	moments_merge(part->moments, from->moments, same, 1);
}

void row_sums_add(struct row_sums *sums, const struct cell *cell, guint set)
{
	tally_merge(&sums->tally, &cell->tally);
	if (cell->totals)
		add_part(sums, &(struct part){ set,
					       { cell->tally.cpu_ns, (double)cell->tally.samples },
					       cell->quantities,
					       (struct moments *)cell->moments,
					       (struct total *)cell->totals });
}

void row_sums_merge(struct row_sums *into, const struct row_sums *from)
{
	tally_merge(&into->tally, &from->tally);
	for (guint i = 0; from->parts && i < from->parts->len; i++)
		add_part(into, ARRAY_AT(from->parts, struct part, i));
}

void row_sums_clear(struct row_sums *sums)
{
	if (!sums->parts)
		return;
	ARRAY_EACH(struct part, part, sums->parts) {
		g_free(part->moments);
		g_free(part->totals);
	}
	g_array_unref(g_steal_pointer(&sums->parts));
}

void part_add_totals(const struct part *part, const struct column *metric, struct total *into)
{
	const struct serving *s = serving_of(metric, part);

	for (size_t q = 0; s->weight > 0 && q <= s->formula->names->len; q++)
		total_merge(&into[q], &part->totals[s->pick[q]], 1 / s->turns);
}
