#include "collector/store/observations.h"

#include "base/clock.h"
#include "collector/store/schedule.h"

void observations_init(struct observations *o)
{
	*o = (struct observations){ json_array() };
}

void observations_clear(struct observations *o)
{
	json_decref(o->counter_sets);
	vector_clear(&o->groups);
	vector_clear(&o->samples);
	vector_clear(&o->events);
	vector_clear(&o->totals);
}

static int64_t add_set(struct observations *o, json_t *owned)
{
	json_array_append_new(o->counter_sets, owned);
	return (int64_t)json_array_size(o->counter_sets) - 1;
}

static void add_groups(const struct arrival *a, struct observations *o)
{
	const struct batch *b = a->batch;
	const double *weights = a->weights;
	json_auto_t *schedules = json_object();

	ARRAY_EACH(const struct batch_group, g, b->groups) {
		struct batch_probe time = batch_time_probe(b, g);
		json_t *set = schedule_group_json(g);
		struct block_group group = { add_set(o, set),
					     g->n_counters + 1,
					     { g->share, { time.mean }, { time.error } } };

		if (!json_object_get(schedules, g->core_type))
			json_object_set_new(schedules, g->core_type,
					    schedule_json(b, g->core_type));
		json_object_set(set, "schedule", json_object_get(schedules, g->core_type));
		for (uint32_t i = 0; i < g->n_counters; i++) {
			group.context.probe[i + 1] = g->probes[i].mean;
			group.context.probe_error[i + 1] = g->probes[i].error;
			group.weights[i + 1] = weights[i];
		}
		VECTOR_ADD(&o->groups, struct block_group, group);
		weights += BATCH_MAX_COUNTERS;
	}
}

static void add_sightings(const struct arrival *a, struct observations *o)
{
	const struct batch *b = a->batch;
	const struct attribution *at = a->attributions;
	struct block_sample *sample = vector_extend(&o->samples, b->samples->len, sizeof(*sample));
	struct block_event *event = vector_extend(&o->events, b->events->len, sizeof(*event));

	ARRAY_EACH(const struct batch_sample, s, b->samples) {
		uint32_t counters = ARRAY_AT(b->groups, struct batch_group, s->group)->n_counters;

		*sample = (struct block_sample){
			{ (int64_t)s->time_us, s->label_set, at->function, s->group, s->stack },
			s->verdict,
			at->in_kernel,
			at->cut,
			s->unwatched,
			at->thread_share,
			s->period_us,
			at->kept_us,
			at->valid_us,
			{ s->length_ns },
		};
		for (uint32_t c = 0; verdict_is_valid(s->verdict) && c < counters; c++)
			sample->raw[c + 1] = g_array_index(b->counts, uint64_t, s->first_count + c);
		sample++;
		at++;
	}
	ARRAY_EACH(const struct batch_event, v, b->events) {
		struct sighting seen = { (int64_t)v->time_us, v->label_set, at++->function,
					 v->group, v->stack };

		*event++ = (struct block_event){ seen, v->counter, v->weight };
	}
}

static int64_t add_total_name(struct observations *o, const char *name)
{
	return add_set(o, json_pack("{ss}", "exact", name));
}

/* Totals cannot be cut, so a range has all of a batch's or none: they count as of its middle. */
static void add_totals(const struct batch *b, struct observations *o)
{
	const struct batch_totals *t = &b->totals;
	int64_t sets[BATCH_MAX_TOTAL_NAMES], middle_us = b->duration_ns / 2 / US;
	g_autofree uint64_t *cpu_ns = batch_exact_times(b);

	for (guint i = 0; i < t->names->len; i++)
		sets[i] = add_total_name(o, t->names->pdata[i]);
	ARRAY_EACH(const struct batch_total, row, t->rows) {
		uint64_t ns = cpu_ns[row->label_set];
		struct block_total total = { middle_us,
					     row->label_set,
					     sets[row->name],
					     ns,
					     ns - MIN(row->unknown_ns, ns),
					     row->amount };

		VECTOR_ADD(&o->totals, struct block_total, total);
	}
	if (!t->wanted_ns)
		return;

	int64_t steal = add_total_name(o, TOTAL_STEAL);

	for (uint32_t set = 0; set < b->label_sets->len; set++) {
		double stolen_ns = (double)cpu_ns[set] * (double)t->steal_ns / (double)t->wanted_ns;
		struct block_total total = { middle_us,   set,         steal,
					     cpu_ns[set], cpu_ns[set], (uint64_t)stolen_ns };

		if (cpu_ns[set])
			VECTOR_ADD(&o->totals, struct block_total, total);
	}
}

void observations_of(const struct arrival *a, struct observations *out)
{
	observations_init(out);
	add_groups(a, out);
	add_sightings(a, out);
	add_totals(a->batch, out);
}

char *batch_shed_text(const struct batch *b)
{
	json_auto_t *features = json_array();

	for (guint i = 0; i < b->shed->len; i++)
		json_array_append_new(features, json_string(b->shed->pdata[i]));
	return json_dumps(features, JSON_COMPACT);
}

double batch_overhead_ns(const struct batch *b)
{
	double sum = 0;

	ARRAY_EACH(const struct batch_overhead, o, b->overhead)
		sum += (double)o->time_ns;
	return sum;
}
