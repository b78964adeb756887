#include "collector/store/clickhouse/slices.h"

#include <xxhash.h>

#include "base/clock.h"
#include "base/intern.h"
#include "collector/store/clickhouse/labels.h"

#define SIGHTING_ARRAYS 11

struct place {
	uint32_t minute, label_set, group;
};

struct frame {
	uint64_t function;
	uint32_t caller, depth;
};

struct label_set {
	const char *service;
	struct vector columns; /* as in a row */
	bool has_row;
};

/* Samples, event samples and the amounts of totals, all alike. */
struct entry {
	const struct sighting *at;
	const struct block_sample *sample; /* or NULL */
	uint8_t quantity;
	double weight;
};

struct slicer {
	const struct slicing *from;
	struct ch_slices *out;
	struct frame *frames;
	struct label_set *sets; /* the batch's own come last */
	uint32_t n_sets, next_slice;
	struct intern *minutes; /* that have their marker */
};

static const struct block_group no_group;

static struct frame *find_frames(const struct slicing *from)
{
	struct frame *frames = g_new0(struct frame, from->batch->nodes->len + 1), *to = frames;

	ARRAY_EACH(const struct batch_node, n, from->batch->nodes)
		*to++ = (struct frame){ from->functions[n->function], n->caller,
					n->caller == BATCH_NO_CALLER
						? 1
						: frames[n->caller].depth + 1 };
	return frames;
}

/* Gives their size. */
static size_t pack_label_sets(struct slicer *s)
{
	const struct batch *b = s->from->batch;
	GString *columns[LABEL_COLUMNS] = { g_string_new(NULL), g_string_new(NULL),
					    g_string_new(NULL) };
	g_autoptr(GHashTable) services = g_hash_table_new(g_str_hash, g_str_equal);
	size_t bytes = 0;

	for (uint32_t i = 0; i < s->n_sets && bytes <= SLICES_MAX_BYTES; i++) {
		struct label_set *set = &s->sets[i];

		set->service = labels_pack(i + 1 < s->n_sets ? b->label_sets->pdata[i] : b->labels,
					   b->labels, columns);
		for (int c = 0; c < LABEL_COLUMNS; c++)
			wire_array(&set->columns, columns[c]->str, columns[c]->len, 1);
		VECTOR_ADD(&s->out->label_sets, uint64_t,
			   XXH3_64bits(set->columns.data, set->columns.len));
		if (g_hash_table_add(services, (void *)set->service))
			g_ptr_array_add(s->out->services, (void *)set->service);
		bytes += set->columns.len;
	}
	for (int c = 0; c < LABEL_COLUMNS; c++)
		g_string_free(columns[c], TRUE);
	return bytes;
}

static uint32_t minute_of(const struct slicer *s, int64_t time_us)
{
	return (uint32_t)((s->from->batch->start_unix_ns + time_us * US) / MINUTE);
}

/* The batch's first microsecond within the minute. */
static int64_t origin_us(const struct slicer *s, uint32_t minute)
{
	return MAX(minute * MINUTE - s->from->batch->start_unix_ns + US - 1, 0) / US;
}

/* All columns before the arrays of sightings. set is NULL for a marker. */
static void put_head(struct slicer *s, uint32_t minute, const struct label_set *set,
		     const struct block_group *g, bool exact)
{
	const struct batch *b = s->from->batch;
	struct vector *to = &s->out->rows;

	VECTOR_ADD(&s->out->starts, size_t, to->len);
	wire_put(to, "iisii", (int64_t)0, (int64_t)minute / 60, set ? set->service : MARKER_SERVICE,
		 (int64_t)minute, s->from->key);
	WIRE(to, uint32_t, s->next_slice++);
	if (set)
		wire_bytes(to, set->columns.data, set->columns.len);
	else
		wire_put(to, "sss", "", "", "");
	WIRE(to, uint64_t, g->quantities ? s->from->counter_sets[g->counter_set] : 0);
	WIRE(to, uint8_t, (uint8_t)g->quantities);
	WIRE(to, uint8_t, exact);
	wire_put(to, "idd", b->start_unix_ns + origin_us(s, minute) * US, b->effective_rate,
		 g->context.turn_share);
	wire_array(to, g->context.probe, g->quantities, sizeof(double));
	wire_array(to, g->context.probe_error, g->quantities, sizeof(double));
	wire_array(to, g->weights, g->quantities, sizeof(double));
}

static void put_empty(struct slicer *s, uint32_t minute, const struct label_set *set)
{
	put_head(s, minute, set, &no_group, false);
	wire_bytes(&s->out->rows, (uint8_t[SIGHTING_ARRAYS]){ 0 }, SIGHTING_ARRAYS);
}

/* The ids of its functions, the leaf first. */
static void put_stack(const struct slicer *s, uint32_t node)
{
	size_t depth = node == BATCH_NO_CALLER ? 0 : s->frames[node].depth;

	wire_count(&s->out->rows, depth * sizeof(uint64_t));

	char *to = vector_extend(&s->out->rows, depth * sizeof(uint64_t), 1);

	for (; node != BATCH_NO_CALLER; node = s->frames[node].caller, to += sizeof(uint64_t))
		memcpy(to, &s->frames[node].function, sizeof(uint64_t));
}

static uint8_t flags_of(const struct block_sample *s)
{
	return (uint8_t)(s->in_kernel * SLICE_IN_KERNEL + s->cut * SLICE_CUT +
			 s->unwatched * SLICE_UNWATCHED + s->verdict * SLICE_VERDICT);
}

#define EACH_ENTRY                                                                                 \
	wire_count(to, n);                                                                         \
	for (const struct entry *e = entries; e < entries + n; e++)
#define PUT_COLUMN(type, value) EACH_ENTRY WIRE(to, type, (type)(value))
#define PUT_OF_SAMPLES(type, value) PUT_COLUMN(type, e->sample ? (value) : 0)

static void put_slice(struct slicer *s, const struct block_group *g, bool exact,
		      const struct entry *entries, size_t n)
{
	uint32_t minute = minute_of(s, entries->at->time_us);
	struct label_set *set = &s->sets[entries->at->label_set];
	int64_t from_us = origin_us(s, minute);
	struct vector *to = &s->out->rows;
	bool is_new;

	intern_add(s->minutes, &minute, sizeof(minute), &is_new);
	if (is_new)
		put_empty(s, minute, NULL);
	set->has_row = true;
	put_head(s, minute, set, g, exact);
	PUT_COLUMN(uint32_t, e->at->time_us - from_us);
	PUT_COLUMN(uint8_t, e->quantity);
	PUT_COLUMN(uint64_t, exact ? 0 : s->from->functions[e->at->function]);
	EACH_ENTRY put_stack(s, e->at->node);
	PUT_OF_SAMPLES(uint8_t, flags_of(e->sample));
	PUT_OF_SAMPLES(float, e->sample->thread_share);
	PUT_OF_SAMPLES(uint32_t, e->sample->period_us);
	PUT_OF_SAMPLES(uint64_t, e->sample->kept_us);
	PUT_OF_SAMPLES(uint64_t, e->sample->valid_us);
	PUT_COLUMN(double, e->weight);
	EACH_ENTRY wire_array(to, e->sample ? e->sample->raw : NULL,
			      e->sample && verdict_is_valid(e->sample->verdict) ? g->quantities : 0,
			      sizeof(uint64_t));
}

static struct entry entry_at(const struct observations *seen, size_t i)
{
	if (i < seen->samples.len) {
		const struct block_sample *sample = (struct block_sample *)seen->samples.data + i;

		return (struct entry){ &sample->at, sample, QUANTITY_OF_SAMPLE };
	}

	const struct block_event *e =
		(struct block_event *)seen->events.data + i - seen->samples.len;

	return (struct entry){ &e->at, NULL, (uint8_t)(e->counter + 1), e->weight };
}

static bool is_too_large(const struct slicer *s)
{
	return s->out->rows.len > SLICES_MAX_BYTES;
}

/* A counting sort by place keeps each slice in the order of time. */
static bool put_sightings(struct slicer *s)
{
	const struct observations *seen = s->from->seen;
	size_t n = seen->samples.len + seen->events.len, frames = 0;
	g_autofree uint32_t *slice_of = g_new0(uint32_t, n + 1);
	g_autofree size_t *ends = g_new0(size_t, n + 2);
	g_autofree struct entry *entries = g_new0(struct entry, n + 1);
	g_autoptr(Intern) places = intern_new();

	for (size_t i = 0; i < n; i++) {
		const struct sighting *at = entry_at(seen, i).at;
		struct place place = { minute_of(s, at->time_us), at->label_set, at->group };

		slice_of[i] = intern_add(places, &place, sizeof(place), NULL);
		ends[slice_of[i] + 1]++;
		frames += s->frames[at->node].depth;
	}
	if (frames > SLICES_MAX_BYTES / sizeof(uint64_t))
		return false;
	/* Room for the usual batch, so that it is not moved as it grows. */
	vector_extend(&s->out->rows, frames * sizeof(uint64_t) / 2 + 64 * n, 1);
	s->out->rows.len = 0;
	for (size_t i = 0; i < n; i++)
		ends[i + 1] += ends[i];
	for (size_t i = 0; i < n; i++)
		entries[ends[slice_of[i]]++] = entry_at(seen, i);
	for (size_t i = 0, first = 0; first < n && !is_too_large(s); first = ends[i++])
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the sort has filled all n */
		put_slice(s, (struct block_group *)seen->groups.data + entries[first].at->group,
			  false, entries + first, ends[i] - first);
	return true;
}

static void put_total(struct slicer *s, const struct block_total *t)
{
	struct sighting at = { t->time_us, t->label_set, .node = BATCH_NO_CALLER };
	struct entry amounts[EXACT_QUANTITIES] = {
		{ &at, NULL, EXACT_CPU_NS, (double)t->cpu_ns },
		{ &at, NULL, EXACT_KNOWN_NS, (double)t->known_ns },
		{ &at, NULL, EXACT_AMOUNT, (double)t->amount },
	};

	put_slice(s, &(struct block_group){ t->counter_set, EXACT_QUANTITIES }, true, amounts,
		  EXACT_QUANTITIES);
}

static bool put_all(struct slicer *s)
{
	if (pack_label_sets(s) > SLICES_MAX_BYTES || !put_sightings(s))
		return false;
	VECTOR_EACH(const struct block_total, t, &s->from->seen->totals) {
		if (!is_too_large(s))
			put_total(s, t);
	}
	/* These still select their batch, and are listed. */
	for (uint32_t i = 0; i < s->n_sets; i++)
		if (!s->sets[i].has_row)
			put_empty(s, minute_of(s, 0), &s->sets[i]);
	return !is_too_large(s);
}

int ch_slices_make(const struct slicing *from, struct ch_slices *out, struct error *err)
{
	uint32_t n_sets = from->batch->label_sets->len + 1;
	g_autofree struct frame *frames = find_frames(from);
	g_autofree struct label_set *sets = g_new0(struct label_set, n_sets);
	g_autoptr(Intern) minutes = intern_new();

	out->services = g_ptr_array_new();

	bool fits = put_all(&(struct slicer){ from, out, frames, sets, n_sets, 0, minutes });

	for (uint32_t i = 0; i < n_sets; i++)
		vector_clear(&sets[i].columns);
	return fits ? 0
		    : error_set(err, -EMSGSIZE,
				"the limit is %d MiB for a batch's rows in ClickHouse; lower the "
				"agent's --interval or --rate",
				SLICES_MAX_BYTES >> 20);
}

void ch_slices_set_kept(struct ch_slices *s, int64_t kept_ns)
{
	VECTOR_EACH(const size_t, start, &s->starts)
		memcpy((char *)s->rows.data + *start, &kept_ns, sizeof(kept_ns));
}

void ch_slices_clear(struct ch_slices *s)
{
	vector_clear(&s->rows);
	vector_clear(&s->starts);
	vector_clear(&s->label_sets);
	g_clear_pointer(&s->services, g_ptr_array_unref);
}
