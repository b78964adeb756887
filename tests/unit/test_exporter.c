#include "base/mask.h"
#include "exporter/backlog.h"
#include "exporter/credentials.h"
#include "exporter/retry.h"
#include "tests/unit/fixtures.h"

#define BLOCK UINT64_C(4096)

static void only_a_verdict_on_the_batch_itself_drops_it(void **state)
{
	static const long worth_retrying[] = { 0, 204, 301, 401, 403, 404, 408, 500 };

	assert_int_equal(retry_outcome(200, "{}"), OUTCOME_STORED);
	assert_int_equal(retry_outcome(400, "{}"), OUTCOME_REFUSED);
	assert_int_equal(retry_outcome(413, "{}"), OUTCOME_REFUSED);
	assert_int_equal(retry_outcome(422, "{}"), OUTCOME_REFUSED);
	assert_int_equal(retry_outcome(200, ""), OUTCOME_STORED);
	assert_int_equal(retry_outcome(200, "<html>"), OUTCOME_RETRY);
	assert_int_equal(retry_outcome(400, "Client sent an HTTP request"), OUTCOME_RETRY);
	assert_int_equal(retry_outcome(503, "<html>"), OUTCOME_BUSY);
	assert_int_equal(retry_outcome(429, "{}"), OUTCOME_BUSY);
	assert_int_equal(retry_outcome(503, "{}"), OUTCOME_BUSY);
	for (size_t i = 0; i < G_N_ELEMENTS(worth_retrying); i++)
		assert_int_equal(retry_outcome(worth_retrying[i], "{}"), OUTCOME_RETRY);
}

static void waits_double_up_to_a_ceiling_and_are_jittered(void **state)
{
	assert_int_equal(retry_delay_ms(1, 0, 0), 125);
	assert_int_equal(retry_delay_ms(1, 0, 0.9999), 499);
	assert_int_equal(retry_delay_ms(3, 0, 0), 500);
	assert_int_equal(retry_delay_ms(100000, 0, 0), 1000);
	assert_int_equal(retry_delay_ms(100000, 0, 0.9999), 3999);
}

static void retry_after_is_a_floor_within_a_bound(void **state)
{
	assert_int_equal(retry_delay_ms(1, 8, 0), 8000);
	assert_int_equal(retry_delay_ms(1, 8, 0.5), 9000);
	assert_int_equal(retry_delay_ms(1, INT64_MAX, 0), 300000);
	assert_int_equal(retry_delay_ms(1, -5, 0), 125);
}

static void a_slow_collector_gets_more_patience(void **state)
{
	assert_int_equal(retry_patience_ms(0, 30), 5000);
	assert_int_equal(retry_patience_ms(3, 30), 20000);
	assert_int_equal(retry_patience_ms(4, 30), 5000);
	assert_int_equal(retry_patience_ms(0, 7000), 14000);
}

static struct parcel *add(struct backlog *b, uint64_t order, enum parcel_place place)
{
	struct parcel *p = parcel_new(&(struct parcel_tag){ order }, 100, place);

	backlog_push(b, p);
	return p;
}

static uint64_t deliver_next(struct backlog *b)
{
	struct parcel *p = backlog_next(b);
	uint64_t order = p->tag.order;

	backlog_note_answer(b);
	backlog_remove(b, p);
	return order;
}

static void the_oldest_makes_room_unless_it_is_on_its_way(void **state)
{
	struct backlog b = { 2 * BLOCK, 150 };
	struct parcel *first = add(&b, 0, PARCEL_DISK), *second = add(&b, 1, PARCEL_MEMORY);
	bool of_memory;

	assert_null(backlog_excess(&b, &of_memory));
	add(&b, 2, PARCEL_MEMORY);
	assert_ptr_equal(backlog_excess(&b, &of_memory), first);
	assert_false(of_memory);
	b.in_flight = first;
	assert_ptr_equal(backlog_excess(&b, &of_memory), second);
	b.in_flight = NULL;
	b.max_bytes = 3 * BLOCK;
	assert_ptr_equal(backlog_excess(&b, &of_memory), second);
	assert_true(of_memory);
	backlog_move(&b, second, PARCEL_DISK);
	assert_null(backlog_excess(&b, &of_memory));
	backlog_clear(&b);
}

static void the_count_is_bounded_too(void **state)
{
	struct backlog b = { UINT64_MAX };
	bool of_memory;

	for (uint64_t i = 0; i < BACKLOG_MAX_BATCHES; i++)
		add(&b, i, PARCEL_DISK);
	assert_null(backlog_excess(&b, &of_memory));
	add(&b, BACKLOG_MAX_BATCHES, PARCEL_DISK);
	assert_int_equal(backlog_excess(&b, &of_memory)->tag.order, 0);
	backlog_clear(&b);
}

static void the_newest_goes_first_once_it_is_on_disk_and_then_the_oldest(void **state)
{
	struct backlog b = { 0 };

	for (uint64_t i = 0; i < 3; i++)
		add(&b, i, PARCEL_DISK);

	struct parcel *saving = add(&b, 3, PARCEL_SAVING);
	assert_int_equal(deliver_next(&b), 2);
	assert_int_equal(deliver_next(&b), 0);
	backlog_move(&b, saving, PARCEL_DISK);
	assert_int_equal(deliver_next(&b), 3);
	assert_int_equal(deliver_next(&b), 1);
	add(&b, 4, PARCEL_SAVING);
	assert_null(backlog_next(&b));
	backlog_clear(&b);
}

struct trial {
	uint64_t delivered, given_up;
};

/* Ten batches wait, and each interval brings one more and has time for ten uploads. */
static struct trial try_link(bool (*fails)(uint64_t order, unsigned int upload), bool busy)
{
	struct backlog b = { 0 };
	struct trial t = { 0 };
	unsigned int upload = 0;
	struct parcel *p;

	for (uint64_t order = 0; order < 500; order++) {
		add(&b, order, PARCEL_DISK);
		for (int i = 0; order >= 9 && i < 10 && (p = backlog_next(&b)); i++) {
			if (!fails(p->tag.order, upload++)) {
				deliver_next(&b);
				t.delivered++;
			} else if (backlog_note_failure(&b, p, busy)) {
				backlog_remove(&b, p);
				t.given_up++;
			}
		}
	}
	backlog_clear(&b);
	return t;
}

static bool three_are_poison(uint64_t order, unsigned int upload)
{
	return order == 0 || order == 1 || order == 9;
}

static bool every_other_fails(uint64_t order, unsigned int upload)
{
	return upload % 2;
}

static bool outages_come_and_go(uint64_t order, unsigned int upload)
{
	return upload % 100 >= 30;
}

static void batches_that_always_fail_block_nothing_and_are_given_up(void **state)
{
	struct trial t = try_link(three_are_poison, false);

	assert_int_equal(t.delivered, 497);
	assert_int_equal(t.given_up, 3);
	t = try_link(three_are_poison, true);
	assert_int_equal(t.delivered, 497);
	assert_int_equal(t.given_up, 0);
}

static void a_bad_link_costs_no_batch(void **state)
{
	assert_int_equal(try_link(every_other_fails, false).given_up, 0);
	assert_int_equal(try_link(outages_come_and_go, false).given_up, 0);
}

static bool note(struct ledger *l, unsigned int run, uint64_t sequence, enum drop_reason reason)
{
	return ledger_add(l, &(struct batch_id){ { run % 256, run / 256 }, sequence }, reason,
			  false);
}

static void drops_join_into_ranges_and_stay_until_they_are_carried(void **state)
{
	struct ledger l = { 0 };
	struct postmark p = { 0 };

	note(&l, 1, 1, DROP_SPOOL_FULL);
	note(&l, 1, 0, DROP_SPOOL_FULL);
	note(&l, 1, 2, DROP_REFUSED);
	note(&l, 2, 2, DROP_SPOOL_FULL);
	ledger_stamp(&l, &p);
	assert_int_equal(p.n_drops, 3);
	assert_true(p.drops[0].first == 0 && p.drops[0].last == 1);
	assert_string_equal(p.drops[1].reason, "refused");
	note(&l, 2, 3, DROP_SPOOL_FULL);
	ledger_settle(&l, &p);
	assert_int_equal(l.len, 1);
	assert_int_equal(l.ranges[0].last, 3);
}

static void a_full_ledger_widens_a_range_before_it_forgets_one(void **state)
{
	struct ledger l = { 0 };

	note(&l, 0, 10, DROP_REFUSED);
	for (unsigned int run = 0; run < LEDGER_MAX_RANGES; run++)
		assert_true(note(&l, run, 20, DROP_REFUSED));
	assert_true(l.ranges[0].first == 10 && l.ranges[0].last == 20);
	assert_false(note(&l, LEDGER_MAX_RANGES, 0, DROP_REFUSED));
	assert_int_equal(l.len, LEDGER_MAX_RANGES);
}

static void a_ledger_page_reads_back_unless_it_has_changed(void **state)
{
	struct ledger l = { 77 }, back;
	uint8_t page[LEDGER_PAGE_BYTES];
	uint64_t generation;

	ledger_add(&l, &(struct batch_id){ { 9 }, 5 }, DROP_DISK_FULL, true);
	ledger_encode(&l, 3, page);
	assert_true(ledger_decode(page, &back, &generation));
	assert_true(generation == 3 && back.samples == 77 && back.len == 1);
	assert_true(back.ranges[0].held && back.ranges[0].reason == DROP_DISK_FULL);
	for (size_t i = 0; i < sizeof(page); i += 43) {
		page[i] ^= 1;
		assert_false(ledger_decode(page, &back, &generation));
		page[i] ^= 1;
	}
}

static void only_a_name_that_the_spool_gives_is_taken_for_a_batch(void **state)
{
	static const char *const strangers[] = {
		"ledger",
		"----",
		"000000000007-ab000000000000000000000000000000-5-190-00000000000000ff.sacc~",
		"000000000007-zz000000000000000000000000000000-5-190-00000000000000ff.sacc",
		"000000000007-ab000000000000000000000000000000--5-1-00000000000000ff.sacc",
	};
	const char *name =
		"000000000007-ab000000000000000000000000000000-5-190-00000000000000ff.sacc";
	struct parcel_tag tag;

	assert_true(parcel_parse_name(name, &tag));
	assert_true(tag.order == 7 && tag.id.run[0] == 0xab && tag.id.sequence == 5);
	assert_true(tag.samples == 190 && tag.hash == 255);
	for (size_t i = 0; i < G_N_ELEMENTS(strangers); i++)
		assert_false(parcel_parse_name(strangers[i], &tag));
}

static void passwords_are_masked_and_loopback_is_known(void **state)
{
	char whole[] = "bad 'http://me:p@ss@host/'", bare[] = "bad me:pw@host";

	mask_passwords(whole);
	mask_passwords(bare);
	assert_string_equal(whole, "bad 'http://*******@host/'");
	assert_string_equal(bare, "bad *****@host");
	assert_true(credentials_stay_local("127.0.0.2") && credentials_stay_local("::1"));
	assert_true(credentials_stay_local("localhost"));
	assert_false(credentials_stay_local("127.0.0.1.example"));
	assert_false(credentials_stay_local("192.0.2.1"));
}

RUN_TESTS(TEST(only_a_verdict_on_the_batch_itself_drops_it),
	  TEST(waits_double_up_to_a_ceiling_and_are_jittered),
	  TEST(retry_after_is_a_floor_within_a_bound), TEST(a_slow_collector_gets_more_patience),
	  TEST(the_oldest_makes_room_unless_it_is_on_its_way), TEST(the_count_is_bounded_too),
	  TEST(the_newest_goes_first_once_it_is_on_disk_and_then_the_oldest),
	  TEST(batches_that_always_fail_block_nothing_and_are_given_up),
	  TEST(a_bad_link_costs_no_batch),
	  TEST(drops_join_into_ranges_and_stay_until_they_are_carried),
	  TEST(a_full_ledger_widens_a_range_before_it_forgets_one),
	  TEST(a_ledger_page_reads_back_unless_it_has_changed),
	  TEST(only_a_name_that_the_spool_gives_is_taken_for_a_batch),
	  TEST(passwords_are_masked_and_loopback_is_known))
