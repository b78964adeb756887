#include "collector/store/clickhouse/parcel.h"

#include <xxhash.h>

#include "base/clock.h"

static uint64_t hash_text(const char *text, uint64_t seed)
{
	return XXH3_64bits_withSeed(text, strlen(text), seed);
}

uint64_t ch_run_id(const uint8_t run[16])
{
	return XXH3_64bits(run, 16);
}

static uint64_t hash_module(uint64_t seed, const struct batch_module *m)
{
	return hash_text(m->name, hash_text(m->id, seed + m->kernel));
}

static uint64_t id_within(uint64_t module, const struct batch_function *f)
{
	uint64_t place = XXH3_64bits_withSeed(&f->start, sizeof(f->start), module);

	return PLACE_OF(place) << 32 | (uint32_t)hash_text(f->name, place);
}

uint64_t ch_function_id(uint64_t seed, const struct batch_module *m, const struct batch_function *f)
{
	return id_within(hash_module(seed, m), f);
}

void ch_put_function(struct vector *to, int64_t kept_ns, uint64_t id, const struct batch_module *m,
		     const struct batch_function *f)
{
	wire_put(to, "iiissiis", kept_ns, PLACE_OF(id), id, m->id, m->name, (int64_t)m->kernel,
		 f->start, f->name);
}

uint64_t ch_put_counter_set(struct vector *to, int64_t kept_ns, uint64_t seed, const json_t *set)
{
	g_autofree char *text = json_dumps(set, JSON_COMPACT | JSON_SORT_KEYS);
	uint64_t id = hash_text(text, seed);

	if (to)
		wire_put(to, "iis", kept_ns, id, text);
	return id;
}

static void find_ids(struct ch_parcel *p, uint64_t seed)
{
	const struct batch *b = p->batch;
	g_autofree uint64_t *modules = g_new(uint64_t, b->modules->len + 1);
	uint64_t *module = modules, *function = g_new(uint64_t, b->functions->len + 1);
	json_t *set;
	size_t i;

	p->function_ids = function;
	ARRAY_EACH(const struct batch_module, m, b->modules)
		*module++ = hash_module(seed, m);
	ARRAY_EACH(const struct batch_function, f, b->functions)
		*function++ = id_within(modules[f->module], f);
	p->counter_set_ids = g_new(uint64_t, json_array_size(p->counter_sets) + 1);
	json_array_foreach(p->counter_sets, i, set)
		p->counter_set_ids[i] = ch_put_counter_set(NULL, 0, seed, set);
}

static char *own_labels(const struct batch *b)
{
	json_auto_t *labels = json_object();

	ARRAY_EACH(const struct batch_label, label, b->labels)
		json_object_set_new(labels, label->name, json_string(label->value));
	return json_dumps(labels, JSON_COMPACT | JSON_SORT_KEYS);
}

/* One field of each `it` in an array of the batch. */
#define PUT_COLUMN(type, array, letter, value)                                                     \
	wire_count(to, b->array->len);                                                             \
	ARRAY_EACH(const struct type, it, b->array)                                                \
	wire_put(to, letter, value)

static void put_costs(struct vector *to, const struct batch *b)
{
	PUT_COLUMN(batch_overhead, overhead, "s", it->kind);
	PUT_COLUMN(batch_overhead, overhead, "s", it->stage ? it->stage : "");
	PUT_COLUMN(batch_overhead, overhead, "i", (int64_t)it->cpu);
	PUT_COLUMN(batch_overhead, overhead, "i", (int64_t)it->measured);
	PUT_COLUMN(batch_overhead, overhead, "i", it->count);
	PUT_COLUMN(batch_overhead, overhead, "i", it->time_ns);
	PUT_COLUMN(batch_loss, losses, "s", it->reason);
	PUT_COLUMN(batch_loss, losses, "i", (int64_t)it->samples);
	PUT_COLUMN(batch_loss, losses, "i", it->count);
	PUT_COLUMN(batch_step, steps, "i", b->start_unix_ns + (int64_t)it->time_us * US);
	PUT_COLUMN(batch_step, steps, "s", it->action);
	PUT_COLUMN(batch_step, steps, "s", it->subject);
	PUT_COLUMN(batch_step, steps, "d", it->before);
	PUT_COLUMN(batch_step, steps, "d", it->after);
	PUT_COLUMN(batch_step, steps, "s", it->reason);
}

static void put_row(struct ch_parcel *p, size_t samples)
{
	const struct batch *b = p->batch;
	const struct receipt *r = &p->receipt;
	const GPtrArray *services = p->slices.services;
	int64_t end_ns = b->start_unix_ns + b->duration_ns;
	g_autofree char *shed = batch_shed_text(b);

	wire_put(&p->row, "iiiiiss", (int64_t)0, end_ns / HOUR, p->run, b->sequence, p->key,
		 batch_host(b), p->labels);
	wire_put(&p->row, "iiiiid", b->start_unix_ns, end_ns, r->received_ns,
		 (int64_t)r->wire_bytes, (int64_t)samples, batch_overhead_ns(b));
	wire_put(&p->row, "ssdddd", b->agent_version, b->engine, b->rate, b->effective_rate,
		 b->event_rate, b->probe_ns.mean);
	wire_put(&p->row, "iiiiids", b->window_ns, b->config_version, (int64_t)b->cpus,
		 b->batches_dropped, (int64_t)(r->postmark && r->postmark->sent_unix_ns),
		 b->budget_cores, shed);
	wire_put(&p->row, "iiii", b->memory.resident_bytes, b->memory.peak_bytes,
		 b->memory.bpf_bytes, b->memory.limit_bytes);
	wire_count(&p->row, services->len);
	for (guint i = 0; i < services->len; i++)
		wire_put(&p->row, "s", services->pdata[i]);
	put_costs(&p->row, b);
}

int ch_parcel_make(struct ch_parcel *p, uint64_t seed, const struct batch *b,
		   const struct observations *seen, struct receipt receipt, struct error *err)
{
	uint64_t run = ch_run_id(b->run_id);

	*p = (struct ch_parcel){
		b, receipt, run, run + b->sequence, own_labels(b), json_incref(seen->counter_sets)
	};
	find_ids(p, seed);

	int rc = ch_slices_make(
		&(struct slicing){ b, seen, p->key, p->function_ids, p->counter_set_ids },
		&p->slices, err);

	if (rc == 0)
		put_row(p, seen->samples.len);
	return rc;
}

void ch_parcel_set_kept(struct ch_parcel *p, int64_t kept_ns)
{
	memcpy(p->row.data, &kept_ns, sizeof(kept_ns));
	ch_slices_set_kept(&p->slices, kept_ns);
}

void ch_parcel_clear(struct ch_parcel *p)
{
	g_free(p->labels);
	json_decref(p->counter_sets);
	g_free(p->function_ids);
	g_free(p->counter_set_ids);
	ch_slices_clear(&p->slices);
	vector_clear(&p->row);
}
