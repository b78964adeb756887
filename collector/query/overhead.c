/* What profiling cost, and what it lost. */
#include "collector/query/answers.h"

struct bill {
	double capacity_ns, overhead_ns, batches, samples, wire_bytes;
	json_t *records;
};

static void add_run(void *ctx, const struct run *run)
{
	struct bill *bill = ctx;

	bill->capacity_ns += run->capacity_ns;
	bill->batches += (double)run->batches;
	bill->samples += run->samples;
	bill->wire_bytes += run->wire_bytes;
}

static json_t *percent(const struct bill *bill, double time_ns)
{
	return bill->capacity_ns > 0 ? json_real(100 * time_ns / bill->capacity_ns) : json_null();
}

static void add_record(void *ctx, const struct overhead_sum *sum)
{
	struct bill *bill = ctx;

	bill->overhead_ns += sum->time_ns;
	json_array_append_new(bill->records,
			      json_pack("{ss so so so ss so}", "kind", sum->kind, "cpu",
					sum->cpu < 0 ? json_null() : json_integer(sum->cpu),
					"count", json_count(sum->count), "time_ns",
					json_count(sum->time_ns), "method",
					sum->measured ? "measured" : "estimated", "percent",
					percent(bill, sum->time_ns)));
}

static void add_loss(void *answer, const struct loss_sum *sum)
{
	double lost = json_number_value(json_object_get(answer, "lost"));

	json_object_set_new(json_object_get(answer, "losses"), sum->reason, json_count(sum->count));
	if (sum->samples)
		json_object_set_new(answer, "lost", json_count(lost + sum->count));
}

int add_losses(const struct question *q, json_t *answer, struct error *err)
{
	json_object_update_new(answer, json_pack("{si s{}}", "lost", 0, "losses"));
	return q->store->ops->losses(q->store, q->selection, add_loss, answer, err);
}

int answer_overhead(const struct question *q, json_t *answer, struct error *err)
{
	json_auto_t *records = json_array();
	struct bill bill = { .records = records };
	int rc = q->store->ops->runs(q->store, q->selection, add_run, &bill, err);

	if (rc == 0)
		rc = q->store->ops->overhead(q->store, q->selection, add_record, &bill, err);
	if (rc < 0)
		return rc;
	json_object_update_new(
		answer, json_pack("{so ss* sf so so so sO}", "total_percent",
				  percent(&bill, bill.overhead_ns), "reason",
				  bill.batches > 0 ? NULL : "no batches in the selection",
				  "capacity_seconds", bill.capacity_ns / 1e9, "batches",
				  json_count(bill.batches), "samples", json_count(bill.samples),
				  "bytes", json_count(bill.wire_bytes), "records", records));
	return add_losses(q, answer, err);
}
