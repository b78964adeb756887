#include "agent/counting/pebs.h"

/* In the order of perf_output_sample(). */
union pebs_record {
	struct {
		struct perf_event_header header;
		uint64_t id, period;
		union perf_sample_weight weight; /* x86 has the retirement latency in var3_w */
	} sample;
	struct {
		struct perf_event_header header;
		uint64_t id, count;
	} lost;
	struct {
		struct perf_event_header header;
		uint64_t count;
	} lost_by_cpu;
};

struct perf_event_attr pebs_attr(const struct event *e, uint64_t rate)
{
	struct perf_event_attr attr = perf_attr_of(e);

	attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_PERIOD | PERF_SAMPLE_WEIGHT_STRUCT;
	attr.precise_ip = 1;
	attr.freq = 1;
	attr.sample_freq = rate;
	return attr;
}

void latency_sum_add(struct latency_sum *into, const struct latency_sum *more)
{
	if (!more->samples)
		return;
	into->least = into->samples ? MIN(into->least, more->least) : more->least;
	into->most = MAX(into->most, more->most);
	into->samples += more->samples;
	into->events += more->events;
	into->cycles += more->cycles;
}

/* The period follows the event's rate, so a plain mean would favour the times when it is rare. */
static void add_sample(const union pebs_record *r, GHashTable *sums)
{
	struct latency_sum *sum = g_hash_table_lookup(sums, GSIZE_TO_POINTER(r->sample.id));
	uint16_t cycles = r->sample.weight.var3_w;
	double events = (double)MAX(r->sample.period, 1);

	if (sum)
		latency_sum_add(
			sum, &(struct latency_sum){ 1, events, events * cycles, cycles, cycles });
}

uint64_t pebs_drain(const struct feed *f, GHashTable *sums)
{
	union pebs_record r;
	uint64_t lost = 0;

	while (feed_take(f, &r, sizeof(r))) {
		struct perf_event_header header = r.sample.header;

		if (header.type == PERF_RECORD_SAMPLE && header.size == sizeof(r.sample))
			add_sample(&r, sums);
		else if (header.type == PERF_RECORD_SAMPLE)
			lost++;
		else if (header.type == PERF_RECORD_LOST)
			lost += r.lost.count;
		else if (header.type == PERF_RECORD_LOST_SAMPLES)
			lost += r.lost_by_cpu.count;
	}
	return lost;
}

json_t *latency_sum_json(const struct latency_sum *sum)
{
	if (!sum->samples)
		return json_pack("{ss}", "reason", "it gave no sample");
	/* A CPU that does not time retirement takes the samples all the same. */
	if (!sum->most)
		return json_pack("{so}", "reason",
				 json_sprintf("none of its %" G_GUINT64_FORMAT
					      " samples had a latency, which takes "
					      "timed PEBS and Linux 6.3",
					      sum->samples));
	return json_pack("{sf si si sI}", "value", sum->cycles / sum->events, "min", sum->least,
			 "max", sum->most, "samples", (json_int_t)sum->samples);
}
