/* What a store removes, refuses and counts as missing. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/unit/fixtures.h"

#define T0 FIXTURE_START_NS
#define YEAR (365 * DAY)

/* A store, and the collector's clock. */
typedef struct rig {
	const char *name;
	struct store *(*open)(const char *name);
	struct store *store;
	struct retention retention;
	int64_t now_ns;
} Rig;

/* Of the engine under test. One that has a name can be opened again. */
static Rig rig_open(const char *name, int64_t detail_ns, int64_t hours_ns)
{
	return (Rig){ name,
		      fixture_join_store,
		      name ? fixture_join_store(name) : fixture_empty_store(),
		      { detail_ns, hours_ns, INT64_MAX },
		      T0 };
}

/* For what only SQLite does. */
static Rig sqlite_rig(const char *name, int64_t detail_ns, int64_t hours_ns)
{
	return (Rig){ name,
		      fixture_open_store,
		      name ? fixture_open_store(name) : fixture_sqlite_store(),
		      { detail_ns, hours_ns, INT64_MAX },
		      T0 };
}

static void rig_close(Rig *r)
{
	store_close(r->store);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rig, rig_close)

static void reopen(Rig *r)
{
	store_close(r->store);
	r->store = r->open(r->name);
}

static void pass(Rig *r, int64_t elapsed_ns)
{
	r->now_ns += elapsed_ns;
	fixture_tend(r->store, (struct tending){ r->now_ns, elapsed_ns, r->retention });
}

static struct store_status status(Rig *r)
{
	return r->store->ops->status(r->store);
}

/* With one sample. */
static struct batch *batch_at(const char *host, uint64_t sequence, int64_t end_ns)
{
	struct batch *b = fixture_batch(host, sequence);

	b->start_unix_ns = end_ns - b->duration_ns;
	fixture_add(b, 1, (struct fixture_sample){ IN_PARSE });
	return b;
}

static int upload(Rig *r, struct batch *b)
{
	return fixture_send(r->store, b, r->now_ns, NULL);
}

static void add(Rig *r, const char *host, uint64_t sequence)
{
	assert_int_equal(upload(r, batch_at(host, sequence, r->now_ns)), 0);
}

/* The sample's function, module, version and thread get that name. */
static struct batch *named(struct batch *b, const char *name)
{
	ARRAY_AT(b->functions, struct batch_function, 1)->name = batch_text(b, name);
	ARRAY_AT(b->modules, struct batch_module, 0)->name = batch_text(b, name);
	batch_add_label(b, b->label_sets->pdata[0], "version", name);
	batch_add_label(b, b->label_sets->pdata[0], "thread", name);
	return b;
}

/* With new functions whose names take that many kilobytes. */
static struct batch *wordy(struct batch *b, int kb)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(b->sequence);

	for (int i = 0; i < kb; i++) {
		g_autofree char *name = g_strdup_printf("%0900u", g_rand_int(rand));

		g_array_append_vals(b->functions,
				    &(struct batch_function){ 0, 0, batch_text(b, name) }, 1);
	}
	return b;
}

/* With that many kilobytes more that are its alone. */
static struct batch *heavy(struct batch *b, int kb)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(b->sequence);
	char text[1001] = "";

	while (kb-- > 0) {
		for (size_t i = 0; i + 1 < sizeof(text); i++)
			text[i] = (char)g_rand_int_range(rand, '!', '~');
		g_array_append_vals(
			b->steps,
			&(struct batch_step){ 0, "lower", "rate", 2, 1, batch_text(b, text) }, 1);
	}
	return b;
}

/* by=stack counts those in batches, and by=function those in whole hours too. */
static int64_t samples(Rig *r, const char *params)
{
	json_auto_t *answer = fixture_report(r->store, params);

	return (int64_t)number_in(answer, "samples");
}

/* Those whose function and version both have the name. */
static int64_t samples_named(Rig *r, const char *name)
{
	g_autofree char *params = g_strdup_printf("function=%s&label=version=%s", name, name);
	json_auto_t *answer = fixture_report(r->store, params);

	return json_array_size(json_at(answer, "rows"))
		       ? (int64_t)number_in(answer, "rows.0.samples")
		       : 0;
}

static int64_t rows_like(Rig *r, const char *table, const char *column, const char *part)
{
	g_autofree char *query = g_strdup_printf("SELECT count(*) FROM %s WHERE instr(%s, '%s')",
						 table, column, part);

	return fixture_sql(r->name, query);
}

static int64_t file_bytes(const char *name)
{
	g_autofree char *path = scratch_path(name);
	struct stat file;

	assert_int_equal(stat(path, &file), 0);
	return file.st_size;
}

struct tale {
	int64_t hosts, dropped, gaps, missing, explained, run_gaps;
	char reason[32];
	struct contact contact;
	struct run_gap gap; /* the oldest */
};

static void on_contact(void *tale, const struct contact *contact)
{
	((struct tale *)tale)->hosts++;
	((struct tale *)tale)->contact = *contact;
}

static void on_drops(void *ctx, const struct drop_sum *sum)
{
	struct tale *t = ctx;

	t->dropped += sum->batches;
	g_strlcpy(t->reason, sum->reason, sizeof(t->reason));
}

static void on_gap(void *ctx, const struct run_gap *gap)
{
	struct tale *t = ctx;

	t->gaps++;
	t->missing += gap->batches;
	t->explained += gap->dropped;
	t->gap = *gap;
}

static void on_run(void *tale, const struct run *run)
{
	((struct tale *)tale)->run_gaps += run->gaps;
}

static struct tale deliveries(Rig *r)
{
	AUTO_SELECTION struct selection sel = { 0 };
	struct tale t = { 0 };
	struct delivery_request request = { on_contact, on_drops, on_gap, &t };
	struct error err;

	selection_init(&sel);
	/* Any test will do: it makes the store read each host's labels. */
	assert_int_equal(selection_add(&sel, "host!=", &err), 0);
	if (r->store->ops->deliveries(r->store, &sel, &request, &err) < 0 ||
	    r->store->ops->runs(r->store, &sel, on_run, &t, &err) < 0)
		fail_msg("%s", err.text);
	return t;
}

/* Host a reports it with a batch, which may be a duplicate. */
static void report_drop(Rig *r, uint64_t sequence, uint64_t first, uint64_t last)
{
	struct postmark p = {
		r->now_ns + 3 * SECOND, 7, 1, { { "a", first, last, "spool_full" } }
	};

	assert_true(fixture_send(r->store, batch_at("a", sequence, r->now_ns), r->now_ns, &p) >= 0);
}

/* ClickHouse removes whole partitions: hours of batches, and days of sums. */
static void batches_go_at_their_age_and_hours_at_theirs(void **state)
{
	g_auto(Rig) r = rig_open(NULL, 5 * HOUR + MINUTE, 20 * HOUR + MINUTE);
	int64_t slack = fixture_is_clickhouse(), hours = slack ? 48 : 30;

	for (int64_t i = 0; i < hours; i++) {
		add(&r, "a", i);
		pass(&r, HOUR);
		assert_int_equal(samples(&r, "by=stack"), MIN(i + 1, 5 + slack));
		assert_in_range(samples(&r, "by=function"), MIN(i + 1, 20),
				MIN(i + 1, 20 + 25 * slack));
		assert_int_equal(status(&r).expired, MAX(i - 4 - slack, 0));
	}
	assert_true(status(&r).detail_since_ns == T0 + (hours - 6 - slack) * HOUR);
}

static void a_store_that_is_too_large_loses_its_oldest_batches_first(void **state)
{
	g_auto(Rig) r = rig_open(NULL, INT64_MAX, INT64_MAX);

	for (int i = 0; i < 6; i++) {
		assert_int_equal(upload(&r, heavy(batch_at("a", i, r.now_ns), 200)), 0);
		pass(&r, HOUR);
	}
	r.retention.max_bytes = status(&r).bytes - (300 << 10);
	pass(&r, SECOND);
	assert_true(status(&r).bytes <= r.retention.max_bytes);
	assert_int_equal(status(&r).expired, 2);
	assert_true(status(&r).detail_since_ns == T0 + HOUR);
	assert_int_equal(samples(&r, "by=stack"), 4);
	assert_int_equal(samples(&r, "by=function"), 6);
}

static void a_name_lasts_as_long_as_any_data_that_has_it(void **state)
{
	g_auto(Rig) r = rig_open(NULL, DAY, 40 * DAY);

	for (int i = 0; i < 7; i++) {
		assert_int_equal(upload(&r, named(batch_at("a", i, r.now_ns), "steady")), 0);
		pass(&r, 18 * DAY);
		pass(&r, HOUR);
		assert_in_range(samples_named(&r, "steady"), MIN(i + 1, 2), 3);
	}
}

static void a_step_of_the_clock_ages_nothing(void **state)
{
	g_auto(Rig) r = rig_open(NULL, HOUR, HOUR);

	add(&r, "a", 0);
	r.now_ns += YEAR;
	pass(&r, SECOND);
	assert_int_equal(samples(&r, "by=stack"), 1);
}

static void the_oldest_batches_make_room_and_the_file_shrinks(void **state)
{
	g_auto(Rig) r = sqlite_rig("sized", INT64_MAX, INT64_MAX);

	for (int i = 0; i < 40; i++)
		assert_int_equal(upload(&r, heavy(batch_at("a", i, r.now_ns += SECOND), 200)), 0);
	reopen(&r);

	int64_t before = file_bytes(r.name);
	r.retention.max_bytes = 1 << 20;
	pass(&r, SECOND);
	assert_in_range(status(&r).bytes, r.retention.max_bytes / 2, r.retention.max_bytes);
	assert_true(status(&r).detail_since_ns == T0 + status(&r).expired * SECOND);
	assert_int_equal(samples(&r, "by=stack"), 40 - status(&r).expired);
	assert_true(file_bytes(r.name) < before - (3 << 20));
}

static void hours_are_whole_though_batches_have_room_for_minutes(void **state)
{
	g_auto(Rig) r = sqlite_rig(NULL, INT64_MAX, INT64_MAX);

	r.retention.max_bytes = status(&r).bytes + (200 << 10);
	for (int i = 0; i < 40; i++) {
		assert_int_equal(upload(&r, heavy(batch_at("a", i, r.now_ns), 30)), 0);
		pass(&r, 2 * MINUTE);
		assert_true(status(&r).bytes <= r.retention.max_bytes);
	}
	assert_in_range(samples(&r, "by=stack"), 1, 7);
	assert_int_equal(samples(&r, "by=function"), 40);
}

static void the_names_of_old_hours_cannot_crowd_out_batches(void **state)
{
	g_auto(Rig) r = sqlite_rig(NULL, INT64_MAX, INT64_MAX);

	r.retention.max_bytes = 1 << 20;
	for (int i = 0; i < 40; i++) {
		assert_int_equal(upload(&r, heavy(wordy(batch_at("a", i, r.now_ns), 20), 20)), 0);
		pass(&r, HOUR);
		assert_true(status(&r).bytes <= r.retention.max_bytes);
		assert_true(samples(&r, "by=stack") >= MIN(i + 1, 4));
	}
	assert_true(status(&r).expired > 0);
}

static void names_go_once_nothing_refers_to_them(void **state)
{
	g_auto(Rig) r = sqlite_rig("swept", 3 * HOUR, 10 * HOUR);

	assert_int_equal(upload(&r, named(batch_at("once", 0, r.now_ns), "early")), 0);
	for (int hours = 1; hours <= 13; hours++) {
		assert_int_equal(upload(&r, named(batch_at("a", hours, r.now_ns), "steady")), 0);
		pass(&r, HOUR);
		if (hours % 3 == 0)
			reopen(&r);
		assert_int_equal(samples(&r, "by=thread&label=thread=early"), hours <= 3);
		assert_int_equal(rows_like(&r, "label_sets", "labels", "\"thread\":\"early"),
				 hours <= 3);
		assert_int_equal(samples_named(&r, "early"), hours <= 10);
		assert_int_equal(samples(&r, "by=host&host=once"), hours <= 10);
		assert_int_equal(rows_like(&r, "functions", "name", "early"), hours <= 10);
		assert_int_equal(rows_like(&r, "modules", "name", "early"), hours <= 10);
		assert_int_equal(deliveries(&r).hosts, 1 + (hours <= 10));
		assert_int_equal(samples_named(&r, "steady"), MIN(hours, 10));
	}
	assert_int_equal(rows_like(&r, "label_sets", "labels", "early"), 0);
	assert_int_equal(upload(&r, named(batch_at("once", 1, r.now_ns), "early")), 0);
	assert_int_equal(samples_named(&r, "early"), 1);
	pass(&r, DAY);
	assert_int_equal(fixture_sql(r.name, "SELECT hour_bytes + unrolled FROM books"), 0);
	assert_int_equal(rows_like(&r, "counter_sets", "counters", "{"), 0);
}

static void no_batch_is_stored_twice_whatever_its_clock(void **state)
{
	static const char *const hosts[] = { "right", "ahead", "far-ahead", "behind" };
	static const int64_t skews[] = { 0, 90 * MINUTE, YEAR, -90 * MINUTE };
	g_auto(Rig) r = rig_open(NULL, 2 * HOUR, INT64_MAX);

	for (int64_t i = 0; i < 8; i++) {
		for (size_t h = 0; h < G_N_ELEMENTS(hosts); h++) {
			for (int64_t k = 0; k <= i; k++) {
				int rc =
					upload(&r, batch_at(hosts[h], k, T0 + k * HOUR + skews[h]));

				assert_true(k == i ? rc == 0 : rc == DUPLICATE || rc == -ESTALE);
			}
		}
		pass(&r, HOUR);
	}
	assert_int_equal(status(&r).expired, 6 * G_N_ELEMENTS(hosts));
	assert_int_equal(samples(&r, "by=host"), 8 * G_N_ELEMENTS(hosts));
}

static void a_batch_too_old_to_check_is_refused_and_counted_once(void **state)
{
	g_auto(Rig) r = rig_open("stale", HOUR, INT64_MAX);

	add(&r, "a", 0);
	assert_int_equal(upload(&r, batch_at("ahead", 0, T0 + YEAR)), 0);
	pass(&r, 2 * HOUR);
	reopen(&r);
	for (int i = 0; i < 2; i++)
		assert_int_equal(upload(&r, batch_at("behind", 0, T0 - YEAR)), -ESTALE);
	assert_int_equal(deliveries(&r).dropped, 1);
	assert_string_equal(deliveries(&r).reason, "too_old");
	assert_int_equal(upload(&r, batch_at("a", 0, T0)), -ESTALE);
	assert_int_equal(upload(&r, batch_at("ahead", 0, T0 + YEAR)), DUPLICATE);
	assert_int_equal(upload(&r, batch_at("a", 1, T0 + 10 * SECOND)), 0);
}

static void a_collector_whose_clock_was_ahead_too_still_takes_batches(void **state)
{
	g_auto(Rig) r = rig_open(NULL, HOUR, INT64_MAX);

	r.now_ns += YEAR;
	add(&r, "a", 0);
	r.now_ns -= YEAR;
	pass(&r, 2 * HOUR);
	assert_int_equal(status(&r).expired, 1);
	add(&r, "b", 0);
	assert_int_equal(upload(&r, batch_at("a", 0, T0 + YEAR)), DUPLICATE);
}

static void check_quota(struct quota quota, const char *reason)
{
	g_auto(Rig) r = rig_open(NULL, INT64_MAX, INT64_MAX);
	int taken = 0, rc = 0;

	r.store->quota = quota;
	for (; rc == 0 && taken < 50; taken += rc == 0) {
		g_autofree char *name = g_strdup_printf("name%d", taken);

		rc = upload(&r, named(batch_at("a", taken, r.now_ns), name));
	}
	assert_int_equal(rc, -EDQUOT);
	assert_in_range(taken, 2, 20);
	assert_int_equal(upload(&r, batch_at("a", 0, r.now_ns)), DUPLICATE);
	add(&r, "b", 0);
	pass(&r, 59 * MINUTE);
	assert_int_equal(upload(&r, batch_at("a", taken + 1, r.now_ns)), -EDQUOT);
	pass(&r, MINUTE);
	add(&r, "a", taken + 2);

	struct tale t = deliveries(&r);
	assert_string_equal(t.reason, reason);
	assert_true(t.dropped == 2 && t.missing == 2 && t.explained == 2);
}

static void a_host_past_a_quota_is_refused_until_the_hour_ends(void **state)
{
	check_quota((struct quota){ 20, 1000 }, "too_many_labels");
	check_quota((struct quota){ 1000, 20 }, "too_many_names");
}

static void a_refused_batch_adds_no_labels(void **state)
{
	g_auto(Rig) r = sqlite_rig("refused", INT64_MAX, INT64_MAX);
	struct batch *b = batch_at("a", 1, T0);

	r.store->quota.label_sets = 1;
	add(&r, "a", 0);
	batch_add_label(b, b->labels, "zone", "new");
	assert_int_equal(upload(&r, b), -EDQUOT);
	assert_int_equal(rows_like(&r, "label_sets", "labels", "zone"), 0);
	assert_int_equal(deliveries(&r).hosts, 1);
}

static void each_missing_batch_counts_once_however_it_is_reported(void **state)
{
	g_autoptr(GRand) rand = g_rand_new_with_seed(1);
	g_auto(Rig) r = rig_open(NULL, INT64_MAX, INT64_MAX);
	bool present[200] = { 0 }, reported[200] = { 0 };

	for (int i = 0; i < 60; i++) {
		int sequence = g_rand_int_range(rand, 0, 200),
		    first = g_rand_int_range(rand, 0, 190);
		int last = first + g_rand_int_range(rand, 0, 10);
		struct tale want = { 0 };
		bool before_a_batch = false;

		report_drop(&r, sequence, first, last);
		present[sequence] = true;
		memset(reported + first, true, last - first + 1);
		for (int k = 199; k >= 0; before_a_batch |= present[k--]) {
			want.dropped += reported[k] && !present[k];
			want.missing += before_a_batch && !present[k];
			want.explained += before_a_batch && !present[k] && reported[k];
			want.gaps += k > 0 && present[k] && !present[k - 1];
		}

		struct tale t = deliveries(&r);
		assert_int_equal(t.dropped, want.dropped);
		assert_int_equal(t.gaps, want.gaps);
		assert_int_equal(t.missing, want.missing);
		assert_int_equal(t.explained, want.explained);
	}
}

static void a_gap_has_its_times_and_a_host_its_skew(void **state)
{
	g_auto(Rig) r = rig_open(NULL, INT64_MAX, INT64_MAX);

	add(&r, "a", 0);
	pass(&r, MINUTE);
	report_drop(&r, 6, 1, 2);

	struct tale t = deliveries(&r);
	assert_true(t.gap.since_ns == T0 && t.gap.until_ns == T0 + 50 * SECOND);
	assert_true(t.gap.batches == 5 && t.gap.dropped == 2 && t.run_gaps == 5);
	assert_true(t.contact.heard_ns == r.now_ns && t.contact.interval_ns == 10 * SECOND);
	assert_true(t.contact.skew_ns == 3 * SECOND && t.contact.waiting == 7);
	assert_true(t.contact.postmarked && t.contact.selected);
}

static void assert_nothing_missing(Rig *r)
{
	struct tale t = deliveries(r);

	assert_int_equal(t.dropped, 0);
	assert_int_equal(t.gaps, 0);
	assert_int_equal(t.run_gaps, 0);
}

static void what_retention_removes_is_neither_gap_nor_drop(void **state)
{
	static const int fresh_first[] = { 0, 4, 1, 2, 3, 5 };
	g_auto(Rig) r = rig_open(NULL, 10 * HOUR, INT64_MAX);

	for (size_t i = 0; i < G_N_ELEMENTS(fresh_first); i++) {
		add(&r, "a", fresh_first[i]);
		pass(&r, HOUR);
	}
	report_drop(&r, 6, 0, 1);
	for (int i = 0; i < 30; i++) {
		pass(&r, HOUR);
		assert_nothing_missing(&r);
	}
	add(&r, "a", 7);
	assert_nothing_missing(&r);
}

static void drops_go_with_the_batches_of_their_time(void **state)
{
	g_auto(Rig) r = rig_open(NULL, 2 * HOUR, INT64_MAX);

	report_drop(&r, 1, 0, 0);
	pass(&r, HOUR);
	assert_int_equal(deliveries(&r).dropped, 1);
	pass(&r, 3 * HOUR);
	assert_int_equal(deliveries(&r).dropped, 0);
}

static void a_full_disk_costs_only_the_batch_that_met_it(void **state)
{
	g_auto(Rig) r = sqlite_rig("full", INT64_MAX, INT64_MAX);
	struct rlimit usual;
	struct error err;
	bool more;
	int rcs[4];

	r.store->quota.names = 100;
	add(&r, "a", 0);
	getrlimit(RLIMIT_FSIZE, &usual);
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ file_bytes("full-wal"), usual.rlim_max });
	for (int i = 0; i < 3; i++)
		rcs[i] = upload(&r, named(wordy(batch_at("a", 1, T0), 60), "retried"));
	rcs[3] = r.store->ops->tend(r.store, &(struct tending){ T0 + HOUR, 5 * MINUTE, KEEP_ALL },
				    &more, &err);
	setrlimit(RLIMIT_FSIZE, &usual);
	for (size_t i = 0; i < G_N_ELEMENTS(rcs); i++)
		assert_int_equal(rcs[i], -EIO);
	assert_int_equal(status(&r).unrolled, 1);

	assert_int_equal(upload(&r, named(batch_at("a", 2, T0), "later")), 0);
	assert_int_equal(upload(&r, named(batch_at("a", 1, T0), "retried")), 0);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(samples(&r, ""), 3);
		assert_int_equal(samples_named(&r, "later"), 1);
		assert_int_equal(samples_named(&r, "retried"), 1);
		pass(&r, DAY);
	}
	assert_nothing_missing(&r);
}

RUN_TESTS(TEST(batches_go_at_their_age_and_hours_at_theirs), TEST(a_step_of_the_clock_ages_nothing),
	  TEST(a_store_that_is_too_large_loses_its_oldest_batches_first),
	  TEST(a_name_lasts_as_long_as_any_data_that_has_it),
	  TEST(the_oldest_batches_make_room_and_the_file_shrinks),
	  TEST(hours_are_whole_though_batches_have_room_for_minutes),
	  TEST(the_names_of_old_hours_cannot_crowd_out_batches),
	  TEST(names_go_once_nothing_refers_to_them),
	  TEST(no_batch_is_stored_twice_whatever_its_clock),
	  TEST(a_batch_too_old_to_check_is_refused_and_counted_once),
	  TEST(a_collector_whose_clock_was_ahead_too_still_takes_batches),
	  TEST(a_host_past_a_quota_is_refused_until_the_hour_ends),
	  TEST(a_refused_batch_adds_no_labels),
	  TEST(each_missing_batch_counts_once_however_it_is_reported),
	  TEST(a_gap_has_its_times_and_a_host_its_skew),
	  TEST(what_retention_removes_is_neither_gap_nor_drop),
	  TEST(drops_go_with_the_batches_of_their_time),
	  TEST(a_full_disk_costs_only_the_batch_that_met_it))
