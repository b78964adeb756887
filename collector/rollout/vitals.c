#include "collector/rollout/vitals.h"

#include <string.h>

#include "base/clock.h"

#define STALE_NS MINUTE
#define FULL_SHARE 0.9

struct beat beat_of(const struct batch *b, const struct postmark *postmark)
{
	double seconds = (double)b->duration_ns / SECOND;
	double resident = (double)b->memory.resident_bytes, limit = (double)b->memory.limit_bytes;
	bool is_paused = b->effective_rate == 0;
	struct vitals v = {
		.batches = 1,
		.seconds = seconds,
		.capacity = seconds * b->cpus,
		.samples = b->samples->len,
		.allowed = is_paused ? seconds : seconds * MIN(b->effective_rate / b->rate, 1),
		.shed = seconds * b->shed->len,
		.paused = is_paused ? seconds : 0,
		.resident_bytes = seconds * resident,
		.memory_is_full = limit > 0 && resident >= FULL_SHARE * limit ? seconds : 0,
	};
	bool is_typical = b->sequence > 0 &&
			  postmark->sent_unix_ns - STALE_NS < b->start_unix_ns + b->duration_ns;

	ARRAY_EACH(const struct batch_sample, s, b->samples)
		v.busy += s->period_us / 1e6;
	ARRAY_EACH(const struct batch_overhead, o, b->overhead)
		v.overhead += (double)o->time_ns / SECOND;
	ARRAY_EACH(const struct batch_loss, loss, b->losses) {
		v.lost += loss->samples ? (double)loss->count : 0;
		is_typical &= strcmp(loss->reason, BATCH_RECONFIGURING) != 0;
	}
	return (struct beat){ batch_host(b), b->agent_version,
			      (int64_t)MIN(b->config_version, INT64_MAX), is_typical, v };
}

void vitals_add(struct vitals *sum, double kept, const struct vitals *more)
{
#define ADD(field) (sum->field = kept * sum->field + more->field)
	ADD(batches);
	ADD(seconds);
	ADD(capacity);
	ADD(overhead);
	ADD(busy);
	ADD(samples);
	ADD(lost);
	ADD(allowed);
	ADD(shed);
	ADD(paused);
	ADD(resident_bytes);
	ADD(memory_is_full);
#undef ADD
}
