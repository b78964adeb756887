#include "batch/codec.h"
#include "batch/envelope.h"
#include "batch/recording.h"
#include "collector/ingest/ingest.h"
#include "tests/unit/fixtures.h"

static struct batch *busy_batch(uint64_t sequence)
{
	struct batch *b = fixture_batch("web-1", sequence);

	fixture_add(b, 6, (struct fixture_sample){ IN_PARSE, .counts = { 30 } });
	fixture_add(b, 2, (struct fixture_sample){ IN_RENDER, SERVICE_DB, VERDICT_SWITCHED });
	fixture_add(b, 1,
		    (struct fixture_sample){ IN_PARSE_FAULT, .verdict = VERDICT_CROSSED,
					     .counts = { 7 } });
	batch_add_loss(b, "ring_full", 3, true);
	ARRAY_AT(b->groups, struct batch_group, 0)->ways[0] =
		(struct batch_way){ BATCH_EXACT, NULL, 2 };
	ARRAY_AT(b->samples, struct batch_sample, 1)->hazard = 20;
	ARRAY_AT(b->samples, struct batch_sample, 2)->unwatched = true;
	g_array_append_vals(b->events,
			    (struct batch_event[]){ { 5, 0, IN_PARSE, .weight = 1 },
						    { 9, 1, IN_NAMELESS, .weight = 12345 } },
			    2);
	ARRAY_AT(b->overhead, struct batch_overhead, 1)->stage = "unwind";
	b->budget_cores = 0.01;
	b->memory = (struct batch_memory){ 10, 20, 5, 250 };
	g_ptr_array_add(b->shed, "tracking");
	g_array_append_vals(b->steps, &(struct batch_step){ 7, "lower", "rate", 499, 19, "why" },
			    1);
	return b;
}

static GByteArray *encoded(struct batch *owned)
{
	struct error err;
	GBytes *bytes;

	assert_int_equal(batch_encode(owned, &bytes, &err), 0);
	batch_free(owned);
	return g_bytes_unref_to_array(bytes);
}

static void assert_refused(const GByteArray *bytes, int rc, const char *reason)
{
	struct batch *b = NULL;
	struct error err;

	assert_int_equal(batch_decode(bytes->data, bytes->len, &b, &err), rc);
	assert_contains(err.text, reason);
}

static void a_batch_comes_back_as_it_was(void **state)
{
	g_autoptr(GByteArray) first = encoded(busy_batch(7));
	struct batch *b;
	struct error err;

	assert_int_equal(batch_decode(first->data, first->len, &b, &err), 0);
	assert_int_equal(b->sequence, 7);
	assert_string_equal(batch_host(b), "web-1");
	assert_int_equal(batch_samples_at_stake(b), 12);

	const struct batch_sample *last = ARRAY_AT(b->samples, struct batch_sample, 8);
	assert_int_equal(last->time_us, 800);
	assert_int_equal(g_array_index(b->counts, uint64_t, last->first_count), 7);
	assert_int_equal(ARRAY_AT(b->nodes, struct batch_node, last->stack)->caller, IN_PARSE);
	assert_int_equal(last[-7].hazard, 20);
	assert_true(last[-6].unwatched && !last->unwatched);
	assert_int_equal(ARRAY_AT(b->events, struct batch_event, 1)->time_us, 9);
	assert_near(ARRAY_AT(b->events, struct batch_event, 1)->weight, 12345, 0.0014 * 12345);

	const struct batch_step *step = ARRAY_AT(b->steps, struct batch_step, 0);
	assert_null(ARRAY_AT(b->overhead, struct batch_overhead, 0)->stage);
	assert_string_equal(ARRAY_AT(b->overhead, struct batch_overhead, 1)->stage, "unwind");
	assert_near(b->budget_cores, 0.01, 0);
	assert_memory_equal(&b->memory, (&(struct batch_memory){ 10, 20, 5, 250 }),
			    sizeof(b->memory));
	assert_string_equal(b->shed->pdata[0], "tracking");
	assert_true(step->time_us == 7 && step->before == 499 && step->after == 19);
	assert_string_equal(step->action, "lower");
	assert_string_equal(step->subject, "rate");
	assert_string_equal(step->reason, "why");

	g_autoptr(GByteArray) second = encoded(b);
	assert_int_equal(first->len, second->len);
	assert_memory_equal(first->data, second->data, first->len);
}

static void every_cut_and_every_flipped_bit_is_refused_or_harmless(void **state)
{
	g_autoptr(GByteArray) bytes = encoded(busy_batch(0));
	g_autoptr(GByteArray) good = encoded(busy_batch(0));
	struct error err;
	struct batch *b;

	for (size_t len = 0; len < bytes->len; len++)
		assert_int_equal(batch_decode(bytes->data, len, &b, &err), -ENODATA);
	for (size_t bit = 0; bit < (size_t)8 * bytes->len; bit++) {
		bytes->data[bit / 8] ^= 1 << bit % 8;
		/* zstd has a few bits that mean nothing. */
		if (batch_decode(bytes->data, bytes->len, &b, &err) == 0) {
			g_autoptr(GByteArray) again = encoded(b);

			assert_memory_equal(again->data, good->data, good->len);
		}
		bytes->data[bit / 8] ^= 1 << bit % 8;
	}
}

static GByteArray *sealed(const void *content, size_t len)
{
	struct error err;
	GBytes *bytes;

	assert_int_equal(envelope_seal(content, len, &bytes, &err), 0);
	return g_bytes_unref_to_array(bytes);
}

/* The checksum stops accidents; this is for content that is wrong before it is sealed. */
static void whatever_decodes_can_be_stored_and_queried(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(3);
	g_autoptr(GByteArray) good = encoded(busy_batch(0));
	g_autoptr(GBytes) content = NULL;
	g_autoptr(Store) store = NULL;
	struct error err;
	int accepted = 0, rounds = 20000;

	assert_int_equal(envelope_open(good->data, good->len, &content, &err), 0);
	assert_int_equal(store_open_sqlite(NULL, &store, &err), 0);
	for (int round = 0; round < rounds; round++) {
		size_t len = g_bytes_get_size(content);
		g_autofree uint8_t *plain = g_memdup2(g_bytes_get_data(content, NULL), len);
		g_autoptr(Batch) b = NULL;
		bool duplicate;

		for (int n = g_rand_int_range(rand, 1, 4); n > 0; n--)
			plain[g_rand_int_range(rand, 0, (int)len)] = (uint8_t)g_rand_int(rand);

		g_autoptr(GByteArray) bytes = sealed(plain, len);
		if (batch_decode(bytes->data, bytes->len, &b, &err) < 0)
			continue;
		b->sequence = (uint64_t)accepted++;
		assert_int_equal(ingest(store, b, (struct receipt){ bytes->len }, &duplicate, &err),
				 0);
	}
	assert_in_range(accepted, 100, rounds - 100);

	const char *const queries[][2] = { { "report", "by=function,leaf,service" },
					   { "report", "by=stack" },
					   { "report", "inclusive=&weight=page-faults" },
					   { "overhead", "" },
					   { "labels", "" },
					   { "fleet", "" } };
	for (size_t i = 0; i < G_N_ELEMENTS(queries); i++) {
		json_auto_t *answer = fixture_ask(store, queries[i][0], queries[i][1], &err);

		assert_true(json_object_size(answer) > 4);
	}
}

static void a_newer_version_is_refused_by_its_number(void **state)
{
	g_autoptr(GByteArray) bytes = encoded(busy_batch(0));

	bytes->data[12] = ENVELOPE_VERSION + 1;
	assert_refused(bytes, -EPROTO, "format version 2");
}

static void a_batch_that_swells_in_memory_is_refused(void **state)
{
	size_t len = 16 << 20;
	g_autofree uint16_t *empty_modules = g_malloc(len);

	for (size_t i = 0; i < len / 2; i++)
		empty_modules[i] = GUINT16_TO_LE(9 << 3 | 2);

	g_autoptr(GByteArray) bytes = sealed(empty_modules, len);
	assert_refused(bytes, -EMSGSIZE, "MiB in memory");
}

static void references_and_ranges_are_checked(void **state)
{
	const char *const reasons[] = { "names no host",
					"that it lacks",
					"that it lacks",
					"no longer than the probe",
					"do not match",
					"column of reports",
					"probe effect is out of range",
					"a counter that it lacks",
					"weight is out of range",
					"budget is out of range",
					"memory is out of range",
					"a step's time or amount",
					"more than 1024 steps",
					"more than 64 features" };
	struct batch *b[G_N_ELEMENTS(reasons)];

	for (size_t i = 0; i < G_N_ELEMENTS(b); i++)
		b[i] = busy_batch(0);
	g_array_set_size(b[0]->labels, 0);
	ARRAY_AT(b[1]->samples, struct batch_sample, 0)->stack = 99;
	ARRAY_AT(b[2]->nodes, struct batch_node, 1)->caller = 4;
	ARRAY_AT(b[3]->samples, struct batch_sample, 0)->length_ns = FIXTURE_PROBE_NS;
	g_array_set_size(b[4]->counts, 1);
	batch_add_label(b[5], b[5]->labels, "share", "x");
	b[6]->probe_ns.error = NAN;
	ARRAY_AT(b[7]->events, struct batch_event, 0)->counter = 1;
	ARRAY_AT(b[8]->events, struct batch_event, 0)->weight = 1e30;
	b[9]->budget_cores = -1;
	b[10]->memory.peak_bytes = UINT64_MAX;
	ARRAY_AT(b[11]->steps, struct batch_step, 0)->after = NAN;
	g_array_set_size(b[12]->steps, BATCH_MAX_STEPS + 1);
	while (b[13]->shed->len <= BATCH_MAX_SHED)
		g_ptr_array_add(b[13]->shed, "x");
	for (size_t i = 0; i < G_N_ELEMENTS(b); i++) {
		g_autoptr(GByteArray) bytes = encoded(b[i]);

		assert_refused(bytes, -EBADMSG, reasons[i]);
	}
}

/* CPUs enter their samples out of order, so a full batch can be closed by an earlier one. */
static void a_batch_never_ends_before_its_samples(void **state)
{
	g_autoptr(Batch) b = fixture_batch("a", 0);
	struct error err;

	fixture_add(b, 3, (struct fixture_sample){ IN_PARSE });
	batch_end_after(b, 199 * US);
	assert_int_equal(b->duration_ns, 200 * US);
	g_array_append_vals(b->events, &(struct batch_event){ .time_us = 300, .weight = 1 }, 1);
	batch_end_after(b, 199 * US);
	assert_int_equal(b->duration_ns, 300 * US);
	assert_int_equal(batch_validate(b, &err), 0);
	batch_end_after(b, SECOND);
	assert_int_equal(b->duration_ns, SECOND);
}

static void text_is_made_valid_and_cut_between_characters(void **state)
{
	g_autoptr(Batch) b = batch_new();
	g_autoptr(GString) euros = g_string_new(NULL);

	while (euros->len < (size_t)2 * BATCH_MAX_TEXT)
		g_string_append(euros, "€");
	assert_string_equal(batch_text(b, "a\xff"), "a\xef\xbf\xbd");
	assert_int_equal(strlen(batch_text(b, euros->str)), BATCH_MAX_TEXT / 3 * 3);
}

static int note_sequence(void *seen, const struct recording_entry *entry, struct error *err)
{
	g_string_append_printf(seen, "%d", (int)entry->batch->sequence);
	return 0;
}

static void assert_reads(const GByteArray *file, size_t len, const char *sequences,
			 unsigned int places)
{
	g_autofree char *path = scratch_file("recording", file->data, (gssize)len);
	g_autoptr(GString) seen = g_string_new(NULL);
	struct recording_damage damage;
	struct error err;

	assert_int_equal(recording_read(path, note_sequence, seen, &damage, &err) == 0,
			 *sequences != 0);
	assert_string_equal(seen->str, sequences);
	assert_int_equal(damage.places, places);
}

static void a_recording_gives_every_whole_batch_wherever_it_is_cut_or_damaged(void **state)
{
	static const char *const whole[] = { "", "0", "01", "012" };
	g_autoptr(GByteArray) file = g_byte_array_new();
	size_t ends[3];

	for (size_t i = 0; i < 3; i++) {
		g_autoptr(GByteArray) one = encoded(busy_batch(i));

		ends[i] = g_byte_array_append(file, one->data, one->len)->len;
	}
	for (size_t len = 1, n = 0; len <= file->len; len++) {
		bool at_an_end = n < 3 && len == ends[n];

		n += at_an_end;
		assert_reads(file, len, whole[n], !at_an_end);
	}
	file->data[ends[0] + 16] ^= 0x40; /* the second batch's length */
	assert_reads(file, file->len, "02", 1);
}

RUN_TESTS(TEST(a_batch_never_ends_before_its_samples), TEST(a_batch_comes_back_as_it_was),
	  TEST(every_cut_and_every_flipped_bit_is_refused_or_harmless),
	  TEST(whatever_decodes_can_be_stored_and_queried),
	  TEST(a_newer_version_is_refused_by_its_number),
	  TEST(a_batch_that_swells_in_memory_is_refused), TEST(references_and_ranges_are_checked),
	  TEST(text_is_made_valid_and_cut_between_characters),
	  TEST(a_recording_gives_every_whole_batch_wherever_it_is_cut_or_damaged))
